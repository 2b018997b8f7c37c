"""The control flow of `GFNAgent.train`: annealing, replay and termination."""

from typing import Any

import numpy as np

from gflowlab._utils import progress
from gflowlab.engine import evaluation, schedule
from gflowlab.engine.run import TrainingRun
from gflowlab.engine.schedule import INITIAL_ANNEAL_LEVEL, Schedule
from gflowlab.engine.seeding import Stream
from gflowlab.engine.state import make_initial_state
from gflowlab.metrics import convergence

#: `train(steps)` restarts annealing if the agent's step count is below both this value and `steps /
#: 10`, or if the reward has changed and `steps` is at least this value.
MIN_TRAINED_STEPS = 200
#: The length of an annealing schedule that spans multiple `train(steps)` calls. Index 1 is used if
#: `annealed_steps` has reached `MIN_SEARCH_STEPS`, and index 0 otherwise.
SHARED_SCHEDULE_STEPS = (1000, 3000)
#: The number of steps between checks for missing modes in repeated `train(steps)` calls.
MODE_CHECK_INTERVAL = 100
#: The number of `train(steps)` calls after which annealing restarts, if exact evaluation is
#: unavailable.
MIN_CALLS_BEFORE_RESTART = 2


def train_for_steps(run: TrainingRun, n_steps: int, snapshots: Any) -> None:
    """Run exactly `n_steps` training steps."""
    run.validate_steps(n_steps)
    run.snapshot_steps = schedule.choose_snapshot_steps(snapshots, n_steps, n_steps)
    if n_steps == 0:
        return
    _enable_default_replay(run)
    call_schedule = _plan_call(run, n_steps)
    run.update_progress(n_train_calls=run.state.progress.n_train_calls + int(run.config.anneal))
    with progress.create_progress_bar(
        n_steps, "Training", "step", run.config.progress
    ) as progress_bar:
        run.on_steps = progress_bar.update
        run.run_schedule(call_schedule)


def train_until_converged(run: TrainingRun, snapshots: Any) -> None:
    """Double the completed step count in each round, until convergence or `budget_steps`."""
    config, weights = run.config, run.state.train_state.parameters.model
    budget_steps = schedule.choose_budget_steps(run.model_config, weights, config.batch_size)
    budget_steps = min(budget_steps, run.max_steps)
    first_round_steps = schedule.choose_first_round_steps(run.model_config, config.batch_size)
    n_steps = first_round_steps = min(first_round_steps, budget_steps)
    run.snapshot_steps = schedule.choose_snapshot_steps(snapshots, first_round_steps, budget_steps)
    _enable_default_replay(run)
    run.update_progress(shared_schedule_end=0)

    anneal_level = run.state.progress.anneal_level
    has_searched = run.state.progress.annealed_steps >= convergence.MIN_SEARCH_STEPS
    is_undertrained = run.state.step < first_round_steps / 4 and not has_searched
    if not config.anneal:
        anneal_level = 0.0
    elif anneal_level is None or is_undertrained:
        _run_random_search(run)
        anneal_level = _restart_annealing(run)
    elif anneal_level == 0:
        anneal_level = _prepare_next_round(run, _evaluate_run(run))

    with progress.create_progress_bar(
        budget_steps, "Training", "step", config.progress
    ) as progress_bar:
        run.on_steps = progress_bar.update
        while True:
            run.run_schedule(_make_schedule(run, n_steps, anneal_level))
            result = _evaluate_run(run)
            if result.report.converged or run.completed_steps == budget_steps:
                break
            n_steps = schedule.choose_next_round_steps(run.completed_steps, budget_steps)
            if np.ndim(snapshots) == 0 and snapshots:
                run.snapshot_steps |= {run.completed_steps + n for n in (n_steps // 2, n_steps)}
            anneal_level = _prepare_next_round(run, result, may_anneal=n_steps >= first_round_steps)
    if not result.report.converged:
        print(f"Training spent its budget of {budget_steps:,} steps.\n{result.report}")


def _enable_default_replay(run: TrainingRun) -> None:
    """Enable archive replay, unless exact evaluation detects missing modes without reward calls."""
    has_reward_table = run.env.is_enumerable and not run.env.python_reward
    run.replays_archive = bool(run.config.n_archive_replays) and not has_reward_table


def _run_random_search(run: TrainingRun) -> None:
    """Add `random_search_samples` samples of an untrained policy to the archive, for replay."""
    n_samples = run.env.training_defaults.random_search_samples
    if not (n_samples and run.replays_archive):
        return
    model_config, seed = run.model_config.with_program_cache(), run.config.seed
    untrained_state = make_initial_state(run.env, *model_config.init_weights(seed), None)
    with progress.create_progress_bar(
        n_samples, "Searching", "sample", run.config.progress
    ) as progress_bar:
        for _ in range(n_samples // evaluation.N_REPORT_SAMPLES):
            block_seed = [seed, Stream.RANDOM_SEARCH, run.state.archive.n_samples]
            samples = evaluation.draw_samples(model_config, untrained_state.train_state, block_seed)
            run.record_samples(*samples)
            progress_bar.update(len(samples.terminals))


def _make_schedule(run: TrainingRun, n_steps: int, anneal_level: float) -> Schedule:
    previous_steps = run.state.progress.steps_on_reward
    return schedule.make_schedule(run.config, n_steps, anneal_level, previous_steps)


def _restart_annealing(run: TrainingRun) -> float:
    run.update_progress(annealed_steps=0)
    return INITIAL_ANNEAL_LEVEL


def _evaluate_run(run: TrainingRun) -> evaluation.Evaluation:
    """Evaluate the agent, and record the rewards computed during the evaluation."""
    config = run.config
    result = evaluation.evaluate_agent(
        run.model_config, run.state, config.temperature, config.seed, is_training=True
    )
    if result.samples:
        run.record_samples(*result.samples)
    if result.missed_states:
        run.replace_state(archive=run.state.archive.add_states(*result.missed_states))
    return result


def _prepare_next_round(
    run: TrainingRun, result: evaluation.Evaluation, may_anneal: bool = True
) -> float:
    """Enable replay if modes are missing, and return the annealing level of the next round."""
    # Archive replay recovers a missing mode that was scored. A custom loss disables archive replay,
    # so annealing restarts instead.
    is_unrecoverable = result.report.has_missing_modes and not run.config.n_archive_replays
    if not (run.config.anneal and (result.report.needs_search or is_unrecoverable)):
        return 0.0
    run.replays_archive = bool(run.config.n_archive_replays)
    return _restart_annealing(run) if may_anneal else 0.0


def _plan_call(run: TrainingRun, n_steps: int) -> Schedule:
    """Return the schedule of a call with `steps`.

    An agent's first call runs a complete annealing. If modes remain missing, subsequent calls share
    one longer schedule, so that a loop of calls is equivalent to one long call.
    """
    config, step, previous_progress = run.config, run.state.step, run.state.progress
    if not config.anneal:
        run.update_progress(shared_schedule_end=0)
        return _make_schedule(run, n_steps, 0.0)
    is_untrained = step < min(MIN_TRAINED_STEPS, n_steps / 10)
    has_new_reward = previous_progress.anneal_level is None and n_steps >= MIN_TRAINED_STEPS
    if is_untrained or has_new_reward:
        run.update_progress(shared_schedule_end=0)
        return _make_schedule(run, n_steps, _restart_annealing(run))

    anneal_level = previous_progress.anneal_level or 0.0
    is_schedule_finished = previous_progress.shared_schedule_end <= step and not anneal_level
    schedule_length = _choose_shared_schedule_steps(run, n_steps) if is_schedule_finished else 0
    if schedule_length:
        anneal_level = _restart_annealing(run)
        run.update_progress(
            shared_schedule_steps=schedule_length, shared_schedule_end=step + schedule_length
        )

    schedule_length = run.state.progress.shared_schedule_steps
    remaining_steps = run.state.progress.shared_schedule_end - step
    if n_steps >= remaining_steps:  # `n_steps` covers the remaining annealing steps.
        return _make_schedule(run, n_steps, anneal_level)
    start_step = schedule_length - remaining_steps
    shared_schedule = _make_schedule(run, schedule_length, INITIAL_ANNEAL_LEVEL).slice_steps(
        start_step, start_step + n_steps
    )
    if config.adapt_lr:
        return shared_schedule
    return shared_schedule._replace(lr_scale=_make_schedule(run, n_steps, 0.0).lr_scale)


def _choose_shared_schedule_steps(run: TrainingRun, n_steps: int) -> int:
    """Return the length of the annealing schedule that this call should start, or 0 for none."""
    state, env = run.state, run.env
    if state.step % MODE_CHECK_INTERVAL + n_steps < MODE_CHECK_INTERVAL:
        return 0
    annealed_steps = state.progress.annealed_steps
    if annealed_steps >= 2 * convergence.MIN_SEARCH_STEPS or state.progress.last_method != "train":
        return 0
    has_searched = annealed_steps >= convergence.MIN_SEARCH_STEPS
    # Evaluate a Python reward on all terminal states only if their count is at most `n_samples`,
    # because callers use `steps` to limit the reward calls.
    is_within_budget = not env.python_reward or (
        env.log_n_terminals <= np.log(max(state.archive.n_samples, 1))
    )
    if env.is_enumerable and is_within_budget:
        needs_search = _evaluate_run(run).report.needs_search
    else:
        needs_search = not has_searched and state.progress.n_train_calls >= MIN_CALLS_BEFORE_RESTART
    short_schedule_steps, long_schedule_steps = SHARED_SCHEDULE_STEPS
    if not needs_search:
        return 0
    return long_schedule_steps if has_searched else short_schedule_steps
