"""Default training hyperparameters, defined per environment and read by the engine."""

import math
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class TrainingDefaults:
    """The defaults of `GFNAgent` and `GFNAgent.train` that depend on the kind of environment."""

    #: The default batch size of `train()` without `steps`. With `steps`, the default is 16.
    batch_size: int = 16
    #: The expected number of random actions in a trajectory of length `max_steps`. The default
    #: `explore` is this value divided by `max_steps`, up to 0.1.
    random_actions_per_trajectory: float = 1.5
    #: The target CPU time of `train()` without `steps`, which determines the step budget.
    budget_seconds: float = 10.0
    min_budget_steps: int = 4000  #: The minimum step budget of `train()` without `steps`.
    #: The step count of the first round of `train()` without `steps`, if `batch_size` is at least
    #: 64. If None, the count is derived from the number of terminal states.
    first_round_steps: int | None = None
    #: The estimated CPU time to encode and score one state. If None, the time is derived from the
    #: state width.
    seconds_per_state: float | None = None
    #: Maximum weight count of the first layer. The default hidden width is halved to satisfy this
    #: limit.
    max_first_layer_weights: float = 100_000
    #: If True, log Z is initialised to `log_n_terminals` plus the first batch's mean log-reward. If
    #: False, log Z is initialised to that batch's maximum log-reward.
    init_log_z_from_uniform: bool = False
    #: Whether the default model has weights for each position. See `network.PositionalMLP`.
    position_specific: bool = False
    #: Whether `anneal=True` replaces trajectory balance by `losses.huber_trajectory_balance`.
    uses_huber_loss: bool = False
    #: Whether `anneal_fraction` stays at 1 for the first third of the annealing steps.
    has_flat_phase: bool = True
    #: The number of samples of the untrained policy that `train()` without `steps` scores first.
    random_search_samples: int = 0
    #: Maximum number of accepted edits per state after each resampling in `engine/local_search.py`.
    #: 0 disables local search. A positive value requires `env.mcmc_proposal`.
    max_accepted_edits: int = 0


def make_compositional_defaults(n_terminals: int) -> TrainingDefaults:
    """Return the defaults for strings, sets and DAGs with `n_terminals` terminal states."""
    is_large = n_terminals > 1000
    return TrainingDefaults(
        batch_size=64 if is_large else 16,
        # Keep most trajectories free of random actions, because a single random action often leads
        # to a low-reward terminal state.
        random_actions_per_trajectory=0.3,
        budget_seconds=15.0,
        min_budget_steps=2000,
        first_round_steps=4000,
        seconds_per_state=0.8e-6,
        max_first_layer_weights=math.inf,
        # Z can exceed the largest reward by a factor of up to `n_terminals`.
        init_log_z_from_uniform=True,
        max_accepted_edits=4 if is_large else 0,
    )


def make_positional_string_defaults(defaults: TrainingDefaults) -> TrainingDefaults:
    """Adapt the result of `make_compositional_defaults` to `network.PositionalMLP`."""
    return replace(
        defaults,
        position_specific=True,
        first_round_steps=1500,
        # A rare motif is found by nearly uniform samples. Scoring them without training on them
        # takes a fraction of the time of steps at `anneal_fraction=1`.
        has_flat_phase=False,
        random_search_samples=32_768,
    )


def make_fixed_order_defaults(n_terminals: int, n_decisions: int) -> TrainingDefaults:
    """Return the defaults for sets and DAGs that are built in a fixed order."""
    defaults = make_compositional_defaults(n_terminals)
    # The first round is short, because its annealing delays useful samples and later rounds refine
    # the policy equally well. It grows with the size of the problem, or if its steps are cheap.
    n_steps = max(22 * math.log(n_terminals), 28_000 / n_decisions)
    return replace(
        defaults,
        # Fixed-order training steps are cheaper, which leaves time for 16 times as many edits.
        max_accepted_edits=16 * defaults.max_accepted_edits,
        position_specific=True,
        uses_huber_loss=True,
        # Disable random actions, because annealing and local search already provide exploration.
        random_actions_per_trajectory=0.0,
        # The untrained policy is nearly uniform, so steps at `anneal_fraction=1` are unnecessary.
        has_flat_phase=False,
        min_budget_steps=4000,
        first_round_steps=int(min(max(round(n_steps, -3), 1000), 4000)),
    )
