"""Log-probability against log-reward: a diagnostic that needs no state enumeration."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gflowlab._utils import validation
from gflowlab.viz import lazy_types, style
from gflowlab.viz.gflownet import inputs

DEFAULT_SAMPLE_COUNT = 200


def plot_log_prob(
    agent: Any, terminals: Any = None, *, ax: Axes | None = None, title: str | None = None
) -> Axes:
    """Plot log p(x) against log R(x). An exact sampler gives a line of slope 1 / temperature.

    Args:
        agent: A `GFNAgent` or one of its snapshots.
        terminals: Terminal states, or an object with `.terminals`. Defaults to 200 of the agent's
            samples. States from another source are a stricter test, because a mode that the
            agent missed lies far below the line. States with zero reward are omitted.
        ax: Axes to draw on, or None for a new figure.
        title: Text above the plot.

    Returns:
        The axes drawn on.
    """
    if not isinstance(agent, lazy_types.GFNAgent):
        raise ValueError(
            f"agent={validation.format_value(agent)}: pass a GFNAgent, or one of its snapshots."
        )
    if terminals is None:
        terminals = agent.sample(DEFAULT_SAMPLE_COUNT, seed=0)
    terminals = inputs.get_terminal_states(terminals, default=terminals)
    encoded_states = np.unique(agent.env.read_terminals(terminals), axis=0)
    log_rewards = agent.env.compute_log_rewards(encoded_states)
    is_positive = log_rewards > -np.inf
    if not is_positive.any():
        raise ValueError(
            f"All {len(log_rewards)} distinct states in terminals have reward 0; at least one "
            "must be positive."
        )
    log_rewards = log_rewards[is_positive]
    log_probs = agent.log_prob(agent.env.decode_states(encoded_states[is_positive]))

    ax = style.axes(ax)
    ax.scatter(
        log_rewards, log_probs, s=12, color=style.BLUE, alpha=0.6, lw=0, label="terminal state"
    )
    x_limits = np.array([log_rewards.min(), log_rewards.max()])
    intercept = np.median(log_probs - log_rewards / agent.temperature)
    y_limits = x_limits / agent.temperature + intercept
    ax.plot(x_limits, y_limits, color=style.ORANGE, label="slope of an exact sampler")
    ax.legend(fontsize="small")
    style.set_sparse_ticks(ax.xaxis, ax.yaxis)
    if title is None:
        title = "Probability against reward"
    return style.label(ax, title, "log R(x)", "log p(x)")
