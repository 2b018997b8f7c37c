"""Compare `train()`, `ConditionalAgent` and `allowed_tokens` at their defaults with exact answers.

Usage: python -m tools.benchmarks.reference [--seeds N] [NAME...]

A NAME is a key of `BENCHMARKS`. Each figure is the worst over the seeds, except the coverage, which
is pooled. CPU times exclude compilation, except for the conditional agent.
"""

import argparse
import itertools
from functools import partial

import numpy as np

import gflowlab as gfl
from tools.benchmarks.common import measure_cpu_seconds
from tools.problems import held_out, reference
from tools.problems.ising import make_ising_lattice

PROBLEMS = reference.PROBLEMS | held_out.PROBLEMS
BATCH_SIZE = 64  #: The default of `train()` on `PROBLEMS`.
L1_SAMPLE_COUNT, MARGINAL_SAMPLE_COUNT = 4096, 20_000
#: Coverage is measured only for marginals p with min(p, 1 - p) above this value, because the normal
#: approximation of the interval is invalid near 0 and 1.
MIN_COVERED_PROBABILITY = 0.01
#: The number of independent estimates per agent. A lattice's marginals are so strongly correlated
#: that one estimate is nearly a single trial of the coverage.
ESTIMATE_COUNT = 8


def estimate_l1_error(agent, log_z, sample_count=L1_SAMPLE_COUNT, paths=None):
    """Estimate Σ |p - R / Z| from samples, with the true `log_z`."""
    samples = agent.sample(sample_count, seed=0)
    log_ratios = samples.log_rewards - log_z - agent.log_prob(samples.terminals, paths)
    return 2 * (1 - np.exp(np.minimum(log_ratios, 0))).mean()


def evaluate_agent(problem, agent):
    """Return the errors of a trained `agent`, and whether each 95% interval covers its marginal."""

    def compute_indicators(state):
        elements = set(enumerate(state)) if problem.env_class_name == "Sequences" else state
        return [element in elements for element in problem.marginals]

    marginals = np.array(list(problem.marginals.values()))
    estimates = [agent.estimate_expectation(compute_indicators) for _ in range(ESTIMATE_COUNT)]
    estimate_errors = np.abs([estimate.value - marginals for estimate in estimates])
    standard_errors = np.array([estimate.standard_error for estimate in estimates])
    error_by_metric = {
        "L1": estimate_l1_error(agent, problem.log_z),
        "log Z": max(abs(estimate.log_z - problem.log_z) for estimate in estimates),
        "marginal": problem.compute_marginal_error(agent.sample(MARGINAL_SAMPLE_COUNT).terminals),
        "weighted marginal": estimate_errors.max(),
    }
    is_nondegenerate = np.minimum(marginals, 1 - marginals) > MIN_COVERED_PROBABILITY
    # An unreliable estimate has infinite standard errors, and so states no interval.
    is_counted = is_nondegenerate & np.isfinite(standard_errors)
    return error_by_metric, (estimate_errors <= 1.96 * standard_errors)[is_counted]


def print_metric_maxima(name, rows, suffix=""):
    cells = [f"{key} {max(row[key] for row in rows):.3g}" for key in rows[0]]
    print(f"{name}: {', '.join(cells)}{suffix}", flush=True)


def compile_programs(problem):
    """Compile the training and evaluation programs, so that later timings exclude compilation."""
    warmup_agent = gfl.GFNAgent(problem.make_env())
    warmup_agent.train(1, BATCH_SIZE, progress=False)
    warmup_agent.report()


def benchmark_problem(name, seeds):
    problem = PROBLEMS[name]()
    compile_programs(problem)
    metric_rows, coverage, converged_count = [], [], 0
    for seed in seeds:
        agent = gfl.GFNAgent(problem.make_env(), seed=seed)
        cost_by_metric = {
            "CPU s": measure_cpu_seconds(agent.train),
            "steps": agent.step,
            "calls": agent.env.reward_calls,
        }
        converged_count += agent.report().converged
        error_by_metric, is_covered = evaluate_agent(problem, agent)
        metric_rows.append(error_by_metric | cost_by_metric)
        coverage.extend(is_covered)
    suffix = f", converged {converged_count}, coverage {np.mean(coverage):.3f} of {len(coverage)}"
    print_metric_maxima(name, metric_rows, suffix)


def benchmark_temperatures(seeds):
    """Print the errors on the 8×8 ferromagnet, at values of β between the conditions."""
    true_log_z_values = {
        beta: make_ising_lattice(beta=beta).log_z for beta in np.arange(0.11, 0.7, 0.058)
    }
    metric_rows = []
    for seed in seeds:
        env = make_ising_lattice(beta=1.0).make_env()
        conditional_agent = gfl.ConditionalAgent([env], np.linspace(0.1, 0.7, 7), seed=seed)
        metric_row = {"CPU s": measure_cpu_seconds(conditional_agent.train)}
        agent_by_beta = {beta: conditional_agent.condition_on(beta) for beta in true_log_z_values}
        metric_row["log Z"] = max(
            abs(agent_by_beta[beta].log_z - log_z) for beta, log_z in true_log_z_values.items()
        )
        metric_row["L1"] = max(
            estimate_l1_error(agent_by_beta[beta], true_log_z_values[beta])
            for beta in list(true_log_z_values)[::5]
        )
        metric_rows.append(metric_row)
    print_metric_maxima("temperatures", metric_rows)


def benchmark_objectives(seeds):
    """Print the errors on six-letter strings with two objectives: motif count and composition."""
    objectives = [lambda text: 2 * text.count("GA"), lambda text: sum(map(text.count, "CT"))]
    metric_rows = []
    for seed in seeds:
        envs = [gfl.Sequences("ACGT", 6, log_reward=objective) for objective in objectives]
        conditions = [[weight, 1 - weight] for weight in (0, 0.25, 0.5, 0.75, 1)]
        conditional_agent = gfl.ConditionalAgent(envs, conditions, seed=seed)
        metric_row = {"CPU s": measure_cpu_seconds(conditional_agent.train)}
        metric_row["L1"] = max(
            conditional_agent.condition_on([objective_weight, 1 - objective_weight]).l1_error()
            for objective_weight in (0.1, 0.4, 0.6, 0.9)
        )
        metric_rows.append(metric_row)
    print_metric_maxima("objectives", metric_rows)


def make_expression_env():
    """Return prefix expressions of up to seven symbols, whose log R counts "x", "+1" and "*"."""

    def get_allowed_tokens(prefix):
        missing_operand_count = 1 + sum(1 if token in "+*" else -1 for token in prefix)
        if not missing_operand_count:
            return [gfl.STOP]
        return "x12+*" if len(prefix) + missing_operand_count + 2 <= 7 else "x12"

    def compute_log_reward(text):
        return text.count("x") + 2 * text.count("+1") - text.count("*") - 0.5 * len(text)

    return gfl.Sequences(
        "x12+*", max_length=7, log_reward=compute_log_reward, allowed_tokens=get_allowed_tokens
    )


def make_tour_env(city_count=7):
    """Return the permutations of random cities, with a higher reward for a shorter route."""
    city_coordinates = np.random.default_rng(0).random((city_count, 2))
    distances = np.linalg.norm(city_coordinates[:, None] - city_coordinates, axis=2).tolist()
    return gfl.Sequences(
        range(city_count),
        city_count,
        log_reward=lambda route: (
            -3
            * sum(
                distances[origin][destination] for origin, destination in itertools.pairwise(route)
            )
        ),
        allowed_tokens=lambda prefix: set(range(city_count)).difference(prefix),
    )


def benchmark_allowed_tokens(name, make_env, seeds):
    metric_rows = []
    for seed in seeds:
        agent = gfl.GFNAgent(make_env(), seed=seed)
        metric_rows.append({"CPU s": measure_cpu_seconds(agent.train), "L1": agent.l1_error()})
    print_metric_maxima(name, metric_rows, f", {agent.env.n_terminals:,} terminal states")


def benchmark_mask_scaling(_):
    """Time a step with `allowed_tokens` at two lengths. The network's cost is linear in length."""
    for length in (20, 200):
        env = gfl.Sequences(
            "ACGT",
            length,
            log_reward=lambda text: text.count("A"),
            allowed_tokens=lambda prefix: "ACGT".replace(prefix[-1:], ""),
        )
        agent = gfl.GFNAgent(env)
        agent.train(100, progress=False)
        cpu_seconds = measure_cpu_seconds(agent.train, 50, progress=False, snapshots=0)
        print(f"length {length}: {1000 * cpu_seconds / 50:.1f} ms per step", flush=True)


BENCHMARKS = {name: partial(benchmark_problem, name) for name in PROBLEMS} | {
    "temperatures": benchmark_temperatures,
    "objectives": benchmark_objectives,
    "grammar": partial(benchmark_allowed_tokens, "grammar", make_expression_env),
    "permutations": partial(benchmark_allowed_tokens, "permutations", make_tour_env),
    "mask_scaling": benchmark_mask_scaling,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", choices=list(BENCHMARKS))
    parser.add_argument("--seeds", type=int, default=5, help="number of seeds (default: 5)")
    arguments = parser.parse_args()
    for name in arguments.names or BENCHMARKS:
        BENCHMARKS[name](range(arguments.seeds))


if __name__ == "__main__":
    main()
