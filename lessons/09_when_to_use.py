# ---
# jupyter:
#   jupytext:
#     cell_metadata_filter: tags,slideshow,book_values,-jupyter
#     formats: ipynb,py:percent
#     notebook_metadata_filter: -jupytext.text_representation.jupytext_version
#     text_representation:
#       extension: .py
#       format_name: percent
#       format_version: '1.3'
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown] slideshow={"slide_type": "slide"}
# # 09 · When should I choose a GFlowNet?
#
# A GFlowNet samples $x$ with probability $R(x)/Z$. Markov chain Monte Carlo (MCMC) has done the
# same since 1953, in ten lines and with no network. When is the training worth its cost?
#
# **Time** 75 minutes; you can pause after section 3. The optional parts of sections 2 and 4 add 30.

# %% [markdown]
# This lesson answers by experiment, on problems whose exact answers are known. You will write the
# competing samplers, and see the GFlowNet win on one problem and lose on another.

# %% [markdown] slideshow={"slide_type": "slide"}
# **You will be able to**
#
# - write Metropolis sampling and parallel tempering, and recognise slow mixing;
# - compare samplers fairly, in reward calls and in seconds;
# - correct a sampler's errors with importance weights;
# - choose a sampler for your own problem.

# %% [markdown]
# **Builds on** trajectory balance from [lesson 03](03_trajectory_balance.ipynb), reward calls and
# modes from [lesson 05](05_mode_counting.ipynb), and temperature from
# [lesson 08](08_your_own_environment.ipynb). No physics is needed.

# %% tags=["colab", "folded"]
# On Colab, install gflowlab. Anywhere else, do nothing.
import importlib.util
import sys

from IPython import get_ipython

if "google.colab" in sys.modules and not importlib.util.find_spec("gflowlab"):
    import glob
    import shlex

    if not (wheels := glob.glob("./gflowlab-*-py3-none-any.whl")):
        raise FileNotFoundError(
            "Upload gflowlab's .whl file with the folder icon on the left, and run this again. "
            "Your teacher has the file, or `uv build` makes it in a clone of the course."
        )
    get_ipython().run_line_magic("pip", f"install --quiet {shlex.quote(max(wheels))}")

# %%
import gflowlab as gfl
from gflowlab import exercises, viz

import time
from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import softmax

SEED = 0
ex = exercises.load("when_to_use")

# %% [markdown] slideshow={"slide_type": "slide"}
# ## 1. Spins and the Metropolis step
#
# A **spin** is a variable that is $-1$ or $+1$. Take two, with $\log R(x) = 2 x_1 x_2 + 0.5 x_1$.
#
# | $x$ | $(+1, +1)$ | $(+1, -1)$ | $(-1, +1)$ | $(-1, -1)$ |
# |---|--:|--:|--:|--:|
# | $\log R(x)$ | 2.5 | −1.5 | −2.5 | 1.5 |
# | $R(x)/Z$ | 0.718 | 0.013 | 0.005 | 0.264 |
#
# In this lesson, a **mode** is a state whose reward no single flip of a spin increases. Unlike in
# lesson 05, its reward need not be high. Here there are two, with improbable states between them.

# %% [markdown]
# The first term rewards equal spins, and the second favours $x_1 = +1$. The probability that one
# spin is $+1$ is its **marginal**. For the first spin it is $0.718 + 0.013 = 0.731$.
#
# The **Ising model** extends this to many spins, one at each **site** of a square lattice:
#
# $$\log R(x) = \sum_{(i, j)} J_{ij} \, x_i x_j + \sum_i h_i \, x_i.$$
#
# The first sum is over pairs of neighbouring sites. A positive **coupling** $J_{ij}$ rewards equal
# neighbours, and a negative one rewards opposite neighbours. The **field** $h_i$ favours one value
# of spin $i$. (Physicists call $-\log R$ the *energy*.) With couplings of random sign, usually no
# state satisfies them all, and there are many modes. Such a model is a **spin glass**, a standard test
# for samplers. Ours has 6 × 6 spins, and so $2^{36}$ states, about 69 billion.

# %%
SIDE = 6
SITE_COUNT = SIDE * SIDE


@dataclass
class IsingModel:
    couplings: np.ndarray  # [sites, sites]: J[i, j] for neighbours i < j, and otherwise 0
    fields: np.ndarray  # [sites], numbered row by row

    def compute_log_reward(self, spins):
        """spins: [n, sites] of -1 and +1. Returns log R, [n]."""
        return np.sum((spins @ self.couplings) * spins, axis=-1) + spins @ self.fields


# %% tags=["folded"]
# Define make_neighbour_matrix, and create spin_glass: couplings of ±1.5, and weak random fields.
def make_neighbour_matrix():
    """Return [sites, sites], with 1 where site j is to the right of site i or below it."""
    identity, shift = np.eye(SIDE), np.eye(SIDE, k=1)
    return np.kron(identity, shift) + np.kron(shift, identity)


def make_spin_glass(seed):
    """Return a model with couplings of -1.5 or +1.5, and weak random fields."""
    rng = np.random.default_rng(seed)
    couplings = make_neighbour_matrix()
    for offset in (1, SIDE):  # the horizontal pairs, and then the vertical pairs
        sites = np.flatnonzero(np.diagonal(couplings, offset))
        couplings[sites, sites + offset] = rng.choice([-1.5, 1.5], len(sites))
    return IsingModel(couplings, fields=rng.normal(0, 0.2, SITE_COUNT).round(2))


spin_glass = make_spin_glass(seed=0)

# %% [markdown] slideshow={"slide_type": "slide"}
# The task is to estimate the spin glass's 36 marginals, $P(x_i = +1)$.
# A sampler's **marginal error** is the
# largest absolute difference between its estimates and the exact values.

# %% [markdown]
# We know the exact marginals because each row of the lattice interacts only with the adjacent rows.
# The sum over all states can then be taken one row at a time, over 64 values each. This is the
# **transfer matrix** method, in the folded cell. Where such a method exists, use it and do not
# sample. Here it only evaluates the samplers, which see nothing but the reward.


# %% slideshow={"slide_type": "-"} tags=["folded"]
# Define the exact marginals and the marginal error, and plot the spin glass.
def compute_row_sums(model, temperature):
    """Return each row's values [values, side], and their unnormalised marginals [side, values]."""
    row_values = 2 * (np.arange(2**SIDE)[:, None] >> np.arange(SIDE) & 1) - 1
    blocks = model.couplings.reshape(SIDE, SIDE, SIDE, SIDE) / temperature
    fields = model.fields.reshape(SIDE, SIDE) / temperature
    row_factors = [
        np.exp(IsingModel(blocks[row, :, row], fields[row]).compute_log_reward(row_values))
        for row in range(SIDE)
    ]
    transfer_matrices = [
        np.exp(row_values @ blocks[row, :, row + 1] @ row_values.T) for row in range(SIDE - 1)
    ]
    sums_above, sums_below = [np.ones(2**SIDE)], [np.ones(2**SIDE)]
    for row in range(SIDE - 1):
        sums_above.append((sums_above[-1] * row_factors[row]) @ transfer_matrices[row])
    for row in reversed(range(SIDE - 1)):
        sums_below.insert(0, transfer_matrices[row] @ (row_factors[row + 1] * sums_below[0]))
    return row_values, np.array(sums_above) * row_factors * sums_below


def compute_exact_marginals(model, temperature=1.0):
    """Return the probability that each spin is +1, [sites]."""
    row_values, row_sums = compute_row_sums(model, temperature)
    return np.ravel(row_sums @ (row_values > 0) / row_sums[0].sum())


def estimate_marginals(samples):
    """Return the fraction of `samples` [..., sites] in which each spin is +1, [sites]."""
    return np.mean(samples.reshape(-1, SITE_COUNT) > 0, axis=0)


def compute_marginal_error(estimates, exact_values):
    return np.abs(estimates - exact_values).max()


exact_marginals = compute_exact_marginals(spin_glass)
_, ax = plt.subplots(figsize=(6.4, 4.4), layout="constrained")
for sign, line_style, label in [(1, "-", "positive coupling"), (-1, ":", "negative coupling")]:
    site_pairs = np.array(np.nonzero(sign * spin_glass.couplings > 0))
    lines = ax.plot(site_pairs % SIDE, site_pairs // SIDE, line_style, color="black", zorder=1)
    lines[0].set_label(label)
site_rows, site_columns = np.divmod(np.arange(SITE_COUNT), SIDE)
points = ax.scatter(
    site_columns, site_rows, 380, exact_marginals, cmap="RdBu_r", vmin=0, vmax=1, edgecolors="black"
)
plt.colorbar(points, label="exact marginal: probability of +1")
ax.set(title="The spin glass", xlabel="column", ylabel="row", aspect="equal")
ax.set(xlim=(-0.5, SIDE - 0.5), ylim=(SIDE - 0.5, -0.5))
ax.figure.legend(loc="outside lower center", ncols=2)
plt.show()

# %% [markdown]
# Flipping all 36 spins leaves every product $x_i x_j$ unchanged. So the modes come in opposite
# pairs, and only the weak fields make one of a pair more probable than the other. To get the
# marginals right, a sampler must visit both, in the right proportion.
#
# MCMC keeps a current state $x$ and changes it a little at each step. The sequence of states is a
# **chain**. We allow a **temperature** $T$, at which the target is proportional to $R(x)^{1/T}$.
# The problem itself has $T = 1$, and a higher temperature flattens the target.

# %% [markdown] slideshow={"slide_type": "slide"}
# One **Metropolis step** at temperature $T$ has three parts.
#
# 1. Flip the spin at a random site of $x$. The result $x'$ is the **proposal**.
# 2. Compute $\log R(x')$. This is one reward call.
# 3. **Accept** the proposal, and move to $x'$, with the probability below. Otherwise stay at $x$,
#    which then counts as a sample again.
#
# $$A(x \to x') = \min\left(1, \frac{R(x')^{1/T}}{R(x)^{1/T}}\right)
# = \min\left(1, \exp \frac{\log R(x') - \log R(x)}{T}\right)$$

# %% [markdown]
# **Why it works.** The proposal is **symmetric**: $x'$ is proposed from $x$ as often as $x$ is from
# $x'$. Suppose that very many chains are distributed as the target. The number that move from $x$
# to $x'$ in one step is then proportional to $R(x)^{1/T} A(x \to x')$, which is the smaller of
# $R(x)^{1/T}$ and $R(x')^{1/T}$. The same number move from $x'$ to $x$, so the distribution does
# not change. A chain that can reach every state converges to this distribution from any initial
# state. The unknown $Z$ is never needed. (An asymmetric proposal needs an extra factor in $A$, the
# *Hastings correction*.)
#
# ### Exercise 1: a Metropolis step
#
# First on paper, for the two spins: from $(+1, +1)$, what is the probability of accepting a flip
# of the second spin, at $T = 1$ and at $T = 4$?
#
# Then write one step for $n$ independent chains at once. The random numbers are given to you:
# chain `i` flips the spin at `sites[i]`, and accepts if $u$ = `uniforms[i]` is below $A$. Rewards
# can be too large for a float, so subtract their logarithms first, as in the formula's second form.
# (Their difference is small enough for `np.exp`.) In NumPy,
# `array[np.arange(n), sites]` selects one entry from each row. Avoid a Python loop over the
# chains: later cells make three million proposals, and a loop would be slow.


# %%
def take_metropolis_step(spins, log_rewards, sites, uniforms, temperatures, compute_log_reward):
    """Return the new spins [n, d] and their log-rewards [n]. Do not change the arguments.

    spins: [n, d] of -1 and +1, the current state of each of n chains, on d sites.
    log_rewards: [n], log R of those states, not divided by the temperature.
    sites: [n] integers.  uniforms: [n] numbers between 0 and 1.  temperatures: [n].
    compute_log_reward: maps spins [n, d] to log R [n]. Call it on the proposals only.
    """
    raise NotImplementedError  # your code here


ex.take_metropolis_step.check(take_metropolis_step)

# %%
# Stuck? Remove a # and run this cell.
# ex.take_metropolis_step.hint()
# ex.take_metropolis_step.solution()

# %% [markdown]
# <details><summary>The answer on paper</summary>
#
# The flip lowers $\log R$ from 2.5 to −1.5. It is accepted with probability $e^{-4} = 0.018$ at
# $T = 1$, and $e^{-1} = 0.37$ at $T = 4$. A chain must accept such a step to reach the other mode.
#
# </details>
#
# A chain starts from a uniformly random state, so its first states do not follow the target. They
# are called the **burn-in**, and are discarded.

# %%
take_metropolis_step = ex.take_metropolis_step.use(take_metropolis_step)


def initialize_chains(compute_log_reward, chain_count, rng):
    """Return uniformly random spins [chains, sites] and their log-rewards [chains]."""
    spins = rng.choice([-1.0, 1.0], (chain_count, SITE_COUNT))
    return spins, compute_log_reward(spins)


def advance_chains(compute_log_reward, spins, log_rewards, temperatures, rng):
    """Sample the random numbers for one Metropolis step, and take it."""
    sites = rng.integers(SITE_COUNT, size=len(spins))
    uniforms = rng.random(len(spins))
    return take_metropolis_step(
        spins, log_rewards, sites, uniforms, temperatures, compute_log_reward
    )


def run_metropolis(compute_log_reward, call_count, rng, chain_count, temperature=1.0):
    """Return the states after a burn-in of 10% of the steps, [steps, chains, sites]."""
    spins, log_rewards = initialize_chains(compute_log_reward, chain_count, rng)
    temperatures = np.full(chain_count, float(temperature))
    samples = []
    for _ in range(call_count // chain_count - 1):
        spins, log_rewards = advance_chains(
            compute_log_reward, spins, log_rewards, temperatures, rng
        )
        samples.append(spins)
    return np.array(samples[len(samples) // 10 :])


# %% [markdown]
# The panel runs three chains of 4,000 steps on the spin glass. It plots the **agreement**: the
# fraction of spins whose value is the more probable one under the exact marginals. The most
# probable modes have an agreement near 1, and their opposites near 0.

# %% [markdown] slideshow={"slide_type": "slide"}
# **Predict first, then drag.** At $T = 1$, how often does a chain move between opposite modes
# (agreement near 1 and near 0)? What happens to the marginal error at $T = 6$?


# %% book_values={"temperature": [1, 1.5, 2, 3, 4, 6]} slideshow={"slide_type": "-"} tags=["folded"]
# Plot three Metropolis chains and their estimates of the marginals.
def run_three_chains(temperature):
    """Return the agreements [steps, 3], and the estimated and exact marginals."""
    rng = np.random.default_rng(SEED)
    samples = run_metropolis(spin_glass.compute_log_reward, 12_000, rng, 3, temperature)
    agreements = np.mean((samples > 0) == (exact_marginals > 0.5), axis=2)
    return agreements, estimate_marginals(samples), compute_exact_marginals(spin_glass, temperature)


def format_marginal_axes(ax, title):
    ax.plot([0, 1], [0, 1], color=viz.style.GREY, lw=1, zorder=0)
    ax.set(title=title, xlabel="exact marginal", ylabel="estimated marginal")
    ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])


@viz.panel(axes=2, temperature=viz.list_slider("Temperature", [1, 1.5, 2, 3, 4, 6], 1))
def plot_chains(axes, temperature):
    agreements, estimates, exact_values = run_three_chains(temperature)
    error = compute_marginal_error(estimates, exact_values)
    axes[0].set_prop_cycle(color=viz.style.COLOURS)
    axes[0].plot(np.arange(0, len(agreements), 10), agreements[::10], lw=1.2)
    axes[0].set(title="Three Metropolis chains", xlabel="step after burn-in", ylabel="agreement")
    axes[0].set_ylim(-0.03, 1.03)
    axes[1].plot(exact_values, estimates, "o", color=viz.style.GREY)
    format_marginal_axes(axes[1], f"Marginal error {error:.2f}")
    return error


# %% [markdown]
# <details><summary>Explanation</summary>
#
# At $T = 1$, a chain almost never moves between opposite modes. It would have to flip nearly all
# 36 spins, one at a time, through states of very low reward. So the estimates depend on where the
# chains started. This is called slow **mixing**. The guarantee of convergence still holds, but it
# does not say how many steps are needed.
#
# At $T = 6$ the chains mix quickly, and the error is much smaller. But that error is measured
# against the target at $T = 6$, whose marginals are all near 0.5. They have solved an easier
# problem, and not ours.
#
# </details>

# %% tags=["folded"]
# Check the example and the explanation.
two_spins = IsingModel(np.array([[0, 2], [0, 0]]), np.array([0.5, 0]))
table = softmax(two_spins.compute_log_reward(np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])))
assert np.allclose(table, [0.718, 0.013, 0.005, 0.264], atol=5e-4), f"The table should be {table}"
agreements, estimates, exact_values = run_three_chains(1)
error, spread = compute_marginal_error(estimates, exact_values), np.ptp(agreements, axis=0)
assert np.median(spread) < 0.6, f"At T = 1 the chains should not cross, but span {spread}"
assert error > 0.12, f"At T = 1 the error should be large, not {error:.2f}"
agreements, estimates, exact_values = run_three_chains(6)
hot_error = compute_marginal_error(estimates, exact_values)
assert hot_error < 0.18, f"At T = 6 the error should be small, not {hot_error:.2f}"

# %% [markdown]
# ## 2. Stronger baselines
#
# A **baseline** is the method that a new one is compared with. Plain Metropolis fails here, and
# there are standard remedies for slow mixing. We try three, which all use high temperatures to move
# between modes.

# %% [markdown] slideshow={"slide_type": "slide"}
# **Parallel tempering** runs several chains, called **replicas**, at temperatures from 1 upward.
# After each step, replicas at adjacent temperatures may swap their states. A state can thus move
# to a high temperature, change mode there, and return. Only the replica at $T = 1$ gives samples.

# %% [markdown] slideshow={"slide_type": "slide"}
# Replica $a$ has state $x_a$ and temperature $T_a$, and replica $b$ has $x_b$ and $T_b$. A **swap**
# is a Metropolis proposal for the pair. Its ratio is the pair's probability after the swap,
# divided by that before:
#
# $$A_\text{swap} = \min\left(1, \frac{R(x_b)^{1/T_a} \, R(x_a)^{1/T_b}}
# {R(x_a)^{1/T_a} \, R(x_b)^{1/T_b}}\right).$$
#
# Both rewards are already known, so a swap needs no reward call.

# %% [markdown]
# ### Exercise 2: the swap probability
#
# Take the logarithm of the ratio, and simplify it. On paper, let $T_a = 1$, $T_b = 2$,
# $\log R(x_a) = 3$ and $\log R(x_b) = 1$. What is $A_\text{swap}$? What if the two log-rewards are
# exchanged? Then write the function, for $m$ pairs at once. Again, subtract the log-rewards before
# you use `np.exp`.


# %%
def compute_swap_probability(log_rewards_a, log_rewards_b, temperatures_a, temperatures_b):
    """Return the probability of accepting each swap, [m].

    Each argument is an array [m], with one entry for each pair of replicas.
    Either replica of a pair may have the lower temperature.
    """
    raise NotImplementedError  # your code here


ex.compute_swap_probability.check(compute_swap_probability)

# %%
# Stuck? Remove a # and run this cell.
# ex.compute_swap_probability.hint()
# ex.compute_swap_probability.solution()

# %% [markdown]
# <details><summary>The answer on paper</summary>
#
# The logarithm of the ratio is $(1/T_a - 1/T_b)(\log R(x_b) - \log R(x_a)) = 0.5 \cdot (-2) = -1$,
# so $A_\text{swap} = 0.37$. With the log-rewards exchanged it is $+1$, so $A_\text{swap} = 1$. A
# swap that gives the better state to the lower temperature is always accepted.
#
# </details>

# %%
compute_swap_probability = ex.compute_swap_probability.use(compute_swap_probability)


def run_parallel_tempering(
    compute_log_reward, call_count, rng, chain_count, level_count, max_temperature
):
    """Run `chain_count` replicas at each of `level_count` temperatures.

    Returns the states at T = 1 after a burn-in of 20% of the steps, [steps, chains, sites].
    """
    temperatures = np.repeat(np.geomspace(1, max_temperature, level_count), chain_count)
    spins, log_rewards = initialize_chains(compute_log_reward, len(temperatures), rng)
    replica_indices = np.arange(len(temperatures)).reshape(level_count, chain_count)
    samples = []
    for step in range(call_count // len(temperatures) - 1):
        spins, log_rewards = advance_chains(
            compute_log_reward, spins, log_rewards, temperatures, rng
        )
        # Even steps pair the levels (0, 1), (2, 3), ..., and odd steps (1, 2), (3, 4), ...
        lower_levels = np.arange(step % 2, level_count - 1, 2)
        a = replica_indices[lower_levels].ravel()
        b = replica_indices[lower_levels + 1].ravel()
        probabilities = compute_swap_probability(
            log_rewards[a], log_rewards[b], temperatures[a], temperatures[b]
        )
        is_swapped = rng.random(len(a)) < probabilities
        a, b = a[is_swapped], b[is_swapped]
        order = np.arange(len(spins))
        order[a], order[b] = b, a  # each accepted pair exchanges its indices
        spins, log_rewards = spins[order], log_rewards[order]
        samples.append(spins[:chain_count].astype(np.int8))
    return np.array(samples[len(samples) // 5 :])


# %% [markdown]
# The other two baselines, **annealed Metropolis** and **sequential Monte Carlo** (SMC), lower the
# temperature gradually to 1. This is called **annealing**. Section 3 needs no more than that.
#
# <details><summary>Optional: how they work</summary>
#
# Annealed Metropolis runs independent chains. They end in different modes, but not necessarily in
# the right proportions.
#
# SMC corrects the proportions. When the temperature falls from $T$ to $T'$, it gives a chain in
# state $x$ the weight $R(x)^{1/T'} / R(x)^{1/T}$: the new unnormalised probability divided by the
# old one. It then **resamples**: it samples a new set of chains from the old ones, in proportion to
# these weights. With weights 3 and 1, the first chain gets three times as many copies on average.
# Metropolis steps then make the copies differ again.
#
# For both, `burn_in=0.9` anneals during 90% of the steps, and keeps the states of the last 10%.
#
# </details>


# %% tags=["folded"]
# Define run_annealing, which is annealed Metropolis, or SMC if resample=True.
def run_annealing(
    compute_log_reward, call_count, rng, chain_count, max_temperature, burn_in, resample=False
):
    """Anneal during the fraction `burn_in` of the steps, and return the later states."""
    spins, log_rewards = initialize_chains(compute_log_reward, chain_count, rng)
    step_count = call_count // chain_count - 1
    annealing_step_count = int(burn_in * step_count)
    betas = np.ones(step_count)  # beta is 1 / T
    betas[:annealing_step_count] = np.linspace(1 / max_temperature, 1, annealing_step_count)
    previous_beta, samples = 0.0, []
    for beta in betas:
        if resample:
            # Systematic resampling: evenly spaced quantiles add less noise than independent ones.
            weights = softmax((beta - previous_beta) * log_rewards)
            quantiles = (np.arange(chain_count) + rng.random()) / chain_count
            ancestors = np.searchsorted(np.cumsum(weights)[:-1], quantiles)
            spins, log_rewards = spins[ancestors], log_rewards[ancestors]
        temperatures = np.full(chain_count, 1 / beta)
        spins, log_rewards = advance_chains(
            compute_log_reward, spins, log_rewards, temperatures, rng
        )
        previous_beta = beta
        samples.append(spins)
    return np.array(samples[annealing_step_count:])


# %% [markdown] slideshow={"slide_type": "slide"}
# ## 3. A problem that the GFlowNet wins
#
# The rules of a fair comparison:
#
# - Every sampler gets the same **budget**: 64,000 reward calls, training and repeats included.
# - Each baseline's hyperparameters are tuned, on other seeds than those that are reported.
# - The error is measured against exact answers.
# - Seconds are reported too.

# %% [markdown]
# The hyperparameters below had the lowest mean error in a grid search on this spin glass. The
# baselines' errors vary widely between runs, so we run each three times, and also with three smaller
# budgets. `estimate_marginals` returns the fraction of samples in which each spin is $+1$.

# %%
BASELINES = {
    "Annealed Metropolis": (
        run_annealing,
        {"chain_count": 8, "max_temperature": 3, "burn_in": 0.9},
    ),
    "Parallel tempering": (
        run_parallel_tempering,
        {"chain_count": 2, "level_count": 5, "max_temperature": 3},
    ),
    "SMC": (
        run_annealing,
        {"chain_count": 64, "max_temperature": 4, "burn_in": 0.9, "resample": True},
    ),
}
BUDGETS = [6_400, 16_000, 32_000, 64_000]
RUN_COUNT = 3

marginals = {}  # (sampler, budget) -> a list with one estimate [sites] for each run
cpu_seconds = {}  # (sampler, budget) -> the time of one run
rng = np.random.default_rng(SEED)
for name, (run_sampler, settings) in BASELINES.items():
    for budget in BUDGETS:
        start_time = time.process_time()
        marginals[name, budget] = [
            estimate_marginals(run_sampler(spin_glass.compute_log_reward, budget, rng, **settings))
            for _ in range(RUN_COUNT)
        ]
        cpu_seconds[name, budget] = (time.process_time() - start_time) / RUN_COUNT

# %% [markdown]
# For the GFlowNet, a terminal state is the set of sites whose spin is $+1$. The environment
# `gfl.Subsets` decides the sites in a fixed order: each action includes or omits one. With
# `batched=True`, it passes a whole list of terminal states to the reward function.
#
# Training takes 1,000 steps of 64 trajectories, with the library's defaults, and each trajectory is
# one reward call. Sampling from a trained policy needs no reward call. To save time, we train only
# once; change `SEED` to repeat the comparison. At each smaller budget we keep a copy of the agent,
# a *snapshot*. Snapshots show the progress of this run, and not the result of a shorter run: its
# first half anneals, so they sample a flatter target. **Compare the samplers at 64,000 calls only.**

# %%
BATCH_SIZE = 64


def convert_to_spins(terminals):
    """Convert n sets of sites to spins [n, sites], with +1 at the sites in each set."""
    spins = np.full((len(terminals), SITE_COUNT), -1.0)
    for index, sites in enumerate(terminals):
        spins[index, list(sites)] = 1.0
    return spins


def make_spin_env(compute_log_reward):
    def score_sets(terminals):
        return compute_log_reward(convert_to_spins(terminals))

    return gfl.Subsets(range(SITE_COUNT), log_reward=score_sets, batched=True)


agent = gfl.GFNAgent(make_spin_env(spin_glass.compute_log_reward), seed=SEED)

# %%
start_time = time.process_time()
snapshot_steps = [budget // BATCH_SIZE for budget in BUDGETS]
history = agent.train(1000, batch_size=BATCH_SIZE, snapshots=snapshot_steps, progress=False)
cpu_seconds["GFlowNet", 64_000] = time.process_time() - start_time

# %%
for snapshot in history.snapshots:
    samples = convert_to_spins(snapshot.sample(5000).terminals)
    marginals["GFlowNet", snapshot.step * BATCH_SIZE] = [estimate_marginals(samples)]

# %% [markdown] slideshow={"slide_type": "slide"}
# **Predict first, then drag.** The right plot shows the estimates after 64,000 reward calls. Which
# sampler is closer to the exact marginals, and why? Were the baselines much better than guessing
# 0.5 for every spin after 6,400 calls?

# %% book_values={"budget": [6400, 16000, 32000, 64000]} slideshow={"slide_type": "-"} tags=["folded"]
# Plot each sampler's error against its reward calls, and the estimates at one budget.
SAMPLER_STYLES = {
    "GFlowNet": {"color": viz.style.BLUE, "marker": "o"},
    "Parallel tempering": {"color": viz.style.ORANGE, "marker": "s"},
    "Annealed Metropolis": {"color": viz.style.GREEN, "marker": "^"},
    "SMC": {"color": viz.style.PURPLE, "marker": "v"},
}
run_errors = {
    key: [compute_marginal_error(run, exact_marginals) for run in runs]
    for key, runs in marginals.items()
}
mean_errors = {key: np.mean(errors) for key, errors in run_errors.items()}
guess_error = compute_marginal_error(0.5, exact_marginals)


@viz.panel(axes=2, figsize=(8.4, 4.2), budget=viz.list_slider("Reward calls", BUDGETS, 64_000))
def plot_budget_comparison(axes, budget):
    for name, style in SAMPLER_STYLES.items():
        errors = np.array([run_errors[name, calls] for calls in BUDGETS])  # [budgets, runs]
        label = "GFlowNet (snapshots of 1 run)" if name == "GFlowNet" else name
        axes[0].plot(BUDGETS, errors.mean(axis=1), label=label, **style)
        axes[0].fill_between(
            BUDGETS, errors.min(axis=1), errors.max(axis=1), color=style["color"], alpha=0.12, lw=0
        )
    axes[0].axhline(guess_error, color="black", ls="--", lw=1, label="guessing 0.5")
    axes[0].axvline(budget, ymax=0.62, color=viz.style.GREY, ls=":")
    axes[0].set(title="Mean and range of 3 runs", xlabel="reward calls", ylabel="marginal error")
    axes[0].set(ylim=(0, 1.1), xticks=[0, 20_000, 40_000, 60_000])
    axes[0].legend(loc="upper right", framealpha=1)
    for name in ["Parallel tempering", "GFlowNet"]:
        runs = marginals[name, budget]
        exact_values = np.tile(exact_marginals, len(runs))
        label = f"{name}, {len(runs)} run{'s' if len(runs) > 1 else ''}"
        axes[1].plot(exact_values, np.ravel(runs), ls="", ms=4, label=label, **SAMPLER_STYLES[name])
    format_marginal_axes(axes[1], f"After {budget:,} reward calls")
    axes[1].set_ylim(top=1.25)  # leaves room for the legend
    axes[1].legend(loc="upper left")
    return [mean_errors[name, budget] for name in SAMPLER_STYLES]


# %% [markdown]
# <details><summary>Explanation</summary>
#
# Guessing 0.5 has an error of 0.31, and after 6,400 calls no baseline is clearly better. In our run,
# annealed Metropolis is no better even after 64,000: its eight chains end in eight modes at most,
# and nothing corrects their proportions.
#
# At 64,000 calls, the GFlowNet's error is several times smaller than that of every baseline. There
# are two likely reasons, which this experiment does not separate.
#
# - **It generalises.** A chain uses a reward for one decision, and then forgets it. The network
#   can learn from all the rewards which neighbours should be equal, and apply that to states that
#   it has never scored.
# - **It does not need to mix.** Every trajectory starts from the initial state, so consecutive
#   samples can be in opposite modes. Trajectory balance sets the probability of each mode from its
#   rewards. A chain finds the same proportion only by moving between the modes many times.
#
# The GFlowNet has no guarantee either. If it stops sampling a mode during training, that mode may
# never return (lesson 05).
#
# </details>
#
# ### The same comparison in seconds
#
# Reward calls are the right measure when the reward is expensive, such as a simulation or a
# large neural network. This reward takes about a microsecond. So let parallel tempering make 30
# times as many calls, with 24 replicas at each temperature in place of 2. NumPy advances all the
# replicas in one array operation, so this takes only a few times as long.
#
# The last column adds 0.1 s for each call, to show what an expensive reward would do. The
# GFlowNet's time includes the seconds in which TensorFlow compiles its training step.

# %% slideshow={"slide_type": "slide"} tags=["folded", "nbval-ignore-output"]
# Run parallel tempering with 30 times the budget, print the comparison, and check it.
results = {
    name: (64_000, mean_errors[name, 64_000], cpu_seconds[name, 64_000]) for name in SAMPLER_STYLES
}
long_settings = BASELINES["Parallel tempering"][1] | {"chain_count": 24}
start_time = time.process_time()
samples = run_parallel_tempering(spin_glass.compute_log_reward, 1_920_000, rng, **long_settings)
long_error = compute_marginal_error(estimate_marginals(samples), exact_marginals)
results["Parallel tempering × 30"] = (1_920_000, long_error, time.process_time() - start_time)

print(f"{'sampler':24}{'calls':>10}{'error':>7}{'CPU s':>7}{'at 0.1 s a call':>17}")
for name, (call_count, error, seconds) in results.items():
    hours = (seconds + 0.1 * call_count) / 3600
    print(f"{name:24}{call_count:10,}{error:7.3f}{seconds:7.1f}{hours:11.1f} hours")

gflownet_error = mean_errors["GFlowNet", 64_000]
best_error = min(mean_errors[name, 64_000] for name in BASELINES)
early_error = min(mean_errors[name, 6_400] for name in SAMPLER_STYLES)
assert len(history.terminals) == 64_000, f"Training should score 64,000: {len(history.terminals)}"
assert gflownet_error < 0.04, f"The GFlowNet's error should be below 0.04: {gflownet_error:.3f}"
assert best_error > 2 * gflownet_error, (
    f"Every baseline should have over twice the error {gflownet_error:.3f}: {best_error:.3f}"
)
assert early_error > 0.15, f"No sampler should be accurate at 6,400 calls: {early_error:.3f}"
assert abs(guess_error - 0.31) < 0.005, f"Guessing 0.5 should give 0.31, not {guess_error:.3f}"
assert long_error < 0.09, f"With 30 times the calls, the error should be small: {long_error:.3f}"

# %% [markdown] slideshow={"slide_type": "-"}
# **The faster sampler depends on the cost of the reward.** The GFlowNet and parallel
# tempering × 30 both have small errors. With this cheap reward, parallel tempering finishes first.
# At 0.1 s a call, it needs days, and the GFlowNet needs hours.

# %% [markdown]
# The reward need not be very expensive to change the result. At 10 microseconds each, parallel
# tempering's 1.9 million calls would take 19 s, more than the GFlowNet's training in our run.
#
# ## 4. Importance weights
#
# A trained policy is never exact, and more samples do not remove its errors. But we can correct
# them. Suppose that a sampler gives the states A and B equally often, but $R(A) = 3$ and
# $R(B) = 1$. Count each A three times as much as each B, and the proportions are right.

# %% [markdown] slideshow={"slide_type": "slide"}
# Let $x_1, \dots, x_n$ be samples from a distribution $p$. The **importance weight** of a sample
# is $w_i = R(x_i) / p(x_i)$. The mean of a function $f$ under the target $p^* = R/Z$ is estimated
# by **self-normalised importance sampling**:
#
# $$\mathbb{E}_{p^*}[f(x)] \approx \frac{\sum_i w_i \, f(x_i)}{\sum_i w_i}.$$

# %% [markdown]
# (In this formula $x_i$ is a whole sample, and not one spin.) A state $x$ occurs about $n \, p(x)$
# times, each time with the weight $R(x)/p(x)$, so its total weight is about $n \, R(x)$. The
# denominator is therefore about $n Z$, and $x$ gets the share $R(x)/Z$.
#
# This needs $p(x)$, which MCMC cannot give. With a fixed order, each $x$ has one trajectory, so
# $p(x)$ is the product of its action probabilities, `agent.log_prob` in logarithms. Any other
# GFlowNet can use lesson 03's weight of a trajectory, $R \, P_B / P_F$, in the same formula.
#
# The correction costs one reward call per sample, and cannot restore a mode that is never sampled.
#
# ### Exercise 3: an importance-weighted estimate
#
# Write the estimate, for $k$ functions at once. The weights can be too large or too small for a
# float. SciPy's `softmax(v)`, already imported, computes $e^{v_i} / \sum_j e^{v_j}$ safely.


# %%
def estimate_expectation(values, log_rewards, log_probs):
    """Return the self-normalised importance estimate of each function's mean, [k].

    values: [n, k], the value of each of k functions on each of n samples.
    log_rewards: [n], log R of the samples.  log_probs: [n], their log p under the sampler.
    """
    raise NotImplementedError  # your code here


ex.estimate_expectation.check(estimate_expectation)

# %%
# Stuck? Remove a # and run this cell.
# ex.estimate_expectation.hint()
# ex.estimate_expectation.solution()

# %% [markdown]
# ### Optional: one network for every temperature
#
# A GFlowNet is **amortised**: its cost is paid in training, and later samples are cheap. This
# extends to a whole range of targets. A **conditional GFlowNet** receives a parameter of the
# target, the *condition*, and is trained on random values of it. Parallel tempering also covers
# several temperatures, but only its own levels, and every further sample costs a reward call.
#
# Our condition is $1/T$, and the target's log-reward is the condition times $\log R(x)$. We use a
# **ferromagnet**, the Ising model with every coupling $+1$ and no field, because its states are
# easy to read. We train once, for all temperatures from 1.5 to 5. Then `condition_on` returns an
# ordinary agent for any of them, with no further training.
#
# `gfl.ConditionalAgent` can also combine several rewards, with one coefficient for each. So it
# takes a list of environments, and each condition is a list. Here both lists have one entry.

# %%
ferromagnet = IsingModel(make_neighbour_matrix(), fields=np.zeros(SITE_COUNT))
ferromagnet_env = make_spin_env(ferromagnet.compute_log_reward)
condition_limits = [[1 / 5], [1 / 1.5]]  # training samples conditions between these two
conditional_agent = gfl.ConditionalAgent([ferromagnet_env], conditions=condition_limits, seed=SEED)
conditional_agent.train(steps=640, progress=False)

# %%
estimate_expectation = ex.estimate_expectation.use(estimate_expectation)


def estimate_count_distribution(conditional_agent, model, temperature, sample_count=4000):
    """Return samples [n, sites], and two estimates [sites + 1] of P(exactly k spins are +1)."""
    agent = conditional_agent.condition_on(1 / temperature)
    terminals = agent.sample(sample_count, seed=SEED).terminals
    spins = convert_to_spins(terminals)
    indicators = np.eye(SITE_COUNT + 1)[np.sum(spins > 0, axis=1)]  # one-hot counts
    log_rewards = model.compute_log_reward(spins) / temperature
    weighted = estimate_expectation(indicators, log_rewards, agent.log_prob(terminals))
    return spins, indicators.mean(axis=0), weighted


# %% [markdown] slideshow={"slide_type": "slide"}
# **Predict first, then drag.** One conditional GFlowNet samples a ferromagnet, without retraining.
# The second plot shows how many of the 36 spins are $+1$. What shape does this distribution have at
# $T = 5$, and at $T = 1.5$?


# %% book_values={"temperature": [1.5, 1.75, 2.0, 2.25, 2.5, 3.0, 3.5, 4.0, 5.0]} slideshow={"slide_type": "-"} tags=["folded"]
# Plot samples at one temperature, and the distribution of the number of +1 spins.
def compute_exact_count_distribution(model, temperature):
    """Return P(exactly k spins are +1), [sites + 1], by a discrete Fourier transform."""
    # An imaginary field multiplies a state's weight by exp(i * angle * (k - sites / 2)).
    transform = []
    for angle in 2 * np.pi * np.arange(SITE_COUNT + 1) / (SITE_COUNT + 1):
        shifted_model = IsingModel(model.couplings, model.fields + 0.5j * angle * temperature)
        _, row_sums = compute_row_sums(shifted_model, temperature)
        transform.append(row_sums[0].sum() * np.exp(0.5j * angle * SITE_COUNT))
    unnormalised = np.fft.fft(transform).real
    return unnormalised / unnormalised.sum()


@viz.panel(axes=2, temperature=viz.slider("Temperature", 1.5, 5.0, 2.25, step=0.05))
def plot_temperature(axes, temperature):
    spins, unweighted, weighted = estimate_count_distribution(
        conditional_agent, ferromagnet, temperature
    )
    tiles = np.pad(spins[:16].reshape(4, 4, SIDE, SIDE), [(0, 0), (0, 0), (1, 1), (1, 1)])
    axes[0].imshow(np.hstack(np.hstack(tiles)), cmap="RdBu_r", vmin=-1.3, vmax=1.3)
    axes[0].set(title="16 samples (red: +1, blue: −1)", xticks=[], yticks=[])
    counts = np.arange(SITE_COUNT + 1)
    exact_values = compute_exact_count_distribution(ferromagnet, temperature)
    axes[1].fill_between(counts, exact_values, step="mid", color="lightgrey", label="exact")
    axes[1].plot(counts, unweighted, "x", color=viz.style.RED, ms=4, label="unweighted")
    axes[1].plot(counts, weighted, "o", color=viz.style.BLUE, ms=3, label="weighted")
    axes[1].set(title=f"T = {temperature:g}", xlabel="number of +1 spins", ylabel="probability")
    axes[1].set_ylim(0, 1.6 * max(exact_values.max(), unweighted.max(), weighted.max()))
    axes[1].legend(loc="upper center")
    return weighted


# %% [markdown]
# <details><summary>Explanation</summary>
#
# At $T = 5$ the spins are only weakly dependent, and the distribution has one peak, at 18. At
# $T = 1.5$ nearly all the spins of a sample are equal. There are then two peaks, at 0 and 36, and
# the same network samples both. In a large lattice this change is abrupt, and is called a *phase
# transition*.
#
# The training was short, so the unweighted histogram has systematic errors, which more samples
# would not remove. The weighted one converges to the exact distribution as the number of samples
# grows. With 4,000 samples, even a perfect sampler has an L1 error: the noise floor of lesson 05,
# printed below. Unequal weights add more noise. Where the unweighted error is already near the
# floor, weights cannot help, and can make the estimate slightly worse. The library's
# `agent.estimate_expectation` applies the same correction, and also reports its standard error.
#
# </details>

# %% tags=["folded", "nbval-ignore-output"]
# Print the L1 errors of both histograms, and check the explanation.
for temperature, expected_peaks in [(1.5, [0, 36]), (2.25, None), (5.0, [18])]:
    _, unweighted, weighted = estimate_count_distribution(
        conditional_agent, ferromagnet, temperature
    )
    exact_values = compute_exact_count_distribution(ferromagnet, temperature)
    unweighted_l1, weighted_l1 = np.abs([unweighted, weighted] - exact_values).sum(axis=1)
    probabilities = exact_values.clip(0) / exact_values.clip(0).sum()  # removes rounding errors
    perfect_histograms = np.random.default_rng(SEED).multinomial(4000, probabilities, 100) / 4000
    noise_floor = np.abs(perfect_histograms - exact_values).sum(axis=1).mean()
    print(
        f"T = {temperature:<5} L1 error {unweighted_l1:.2f} unweighted, {weighted_l1:.2f} weighted,"
        f" noise floor {noise_floor:.2f}"
    )
    assert weighted_l1 < 0.4, f"The weighted L1 error should be below 0.4, not {weighted_l1:.2f}"
    if expected_peaks:
        peaks = np.flatnonzero(np.isclose(exact_values, exact_values.max())).tolist()
        assert peaks == expected_peaks, f"The peaks should be at {expected_peaks}, not {peaks}"

# %% [markdown] slideshow={"slide_type": "slide"}
# ## 5. A problem that MCMC wins
#
# Divide the 36 spins into three groups of 12. A group's **parity** is the product of its spins,
# $+1$ or $-1$. Let $\log R$ be the sum of the three parities.
#
# The groups are independent, so each parity is $+1$ with probability $e / (e + e^{-1}) = 0.881$.

# %% [markdown] slideshow={"slide_type": "slide"}
# Each sampler estimates the three probabilities of parity $+1$ from 16,000 reward calls. Metropolis
# is not even tuned.

# %% [markdown]
# Before you run the cell, consider what one flip does to the reward, and what the network must
# compute to choose the last spin of a group.


# %%
estimate_expectation = ex.estimate_expectation.use(estimate_expectation)


def compute_parities(spins):
    """spins: [n, sites]. Returns the product of each group of 12 spins, [n, 3]."""
    return spins.reshape(-1, 3, 12).prod(axis=2)


def compute_parity_log_reward(spins):
    return compute_parities(spins).sum(axis=1)


start_time = time.process_time()
chain_samples = run_metropolis(
    compute_parity_log_reward, 16_000, np.random.default_rng(SEED), chain_count=16
)
metropolis_seconds = time.process_time() - start_time

start_time = time.process_time()
parity_agent = gfl.GFNAgent(make_spin_env(compute_parity_log_reward), seed=SEED)
parity_agent.train(16_000 // BATCH_SIZE, batch_size=BATCH_SIZE, snapshots=0, progress=False)
gflownet_seconds = time.process_time() - start_time

# %% slideshow={"slide_type": "-"} tags=["folded", "nbval-ignore-output"]
# Plot the estimates of both samplers, and check them.
terminals = parity_agent.sample(4000).terminals
spins = convert_to_spins(terminals)
is_positive = compute_parities(spins) > 0
parity_estimates = {
    f"Metropolis\n16,000 calls\n{metropolis_seconds:.2f} CPU s": np.mean(
        compute_parities(chain_samples) > 0, axis=0
    ),
    f"GFlowNet\n16,000 calls\n{gflownet_seconds:.1f} CPU s": is_positive.mean(axis=0),
    "The same, weighted\n4,000 more calls": estimate_expectation(
        is_positive.astype(float),
        compute_parity_log_reward(spins),
        parity_agent.log_prob(terminals),
    ),
}
exact_probability = np.e / (np.e + 1 / np.e)
_, ax = plt.subplots(figsize=(6.8, 3.8), layout="constrained")
colours = [viz.style.GREEN, viz.style.BLUE, viz.style.SKY]
for index, estimates in enumerate(parity_estimates.values()):
    ax.bar(index + np.array([-0.22, 0, 0.22]), estimates, width=0.2, color=colours[index])
ax.axhline(exact_probability, color="black", label="exact")
ax.axhline(0.5, color="black", ls=":", label="uniform samples")
ax.set_xticks(range(3), list(parity_estimates))
ax.set(title="The parity problem: one bar for each group", ylabel="probability of parity +1")
ax.set_ylim(0, 1.15)
ax.legend(loc="upper center", ncols=2)
plt.show()

metropolis_error, unweighted_error, weighted_error = (
    compute_marginal_error(estimates, exact_probability) for estimates in parity_estimates.values()
)
assert metropolis_error < 0.04, f"Metropolis should be accurate, not off by {metropolis_error:.3f}"
assert unweighted_error > 0.3, f"The GFlowNet should be near uniform: error {unweighted_error:.3f}"
assert weighted_error < 0.04, f"The weights should correct it, not leave {weighted_error:.3f}"

# %% [markdown]
# Metropolis wins in reward calls and in seconds. Any flip in a group reverses its parity, and
# changes $\log R$ by only 2, so the chains mix within a few steps.
#
# The GFlowNet is no better than uniform sampling. To choose the last spin of a group, it must
# compute the product of the other eleven. No smaller subset of them carries any information about
# that product, so gradient descent finds it very slowly. Importance weights correct the estimate,
# but they would correct uniform samples equally well. The training was wasted.
#
# The two problems are extremes, chosen to separate two questions. **Does MCMC mix slowly?** If it
# mixes quickly, there is little to gain. **Can a network learn the reward's structure from
# examples?** If it cannot, a GFlowNet has nothing to generalise. [Lesson 10](10_structure_learning.ipynb)
# and [lesson 11](11_molecules.ipynb) compare the samplers on real problems.

# %% [markdown] slideshow={"slide_type": "slide"}
# ## 6. How to choose
#
# | Your problem | First choice |
# |---|---|
# | An exact algorithm is feasible | Exact computation |
# | Only the best state matters | An optimiser |
# | Quick mixing, or no learnable structure | MCMC |
# | Separated modes; millions of calls are affordable | Parallel tempering or SMC |
# | Separated modes; only tens of thousands of calls are affordable | GFlowNet |
# | Many good, diverse candidates | GFlowNet, or another learned policy |
# | Many related targets, or you need $p(x)$ | GFlowNet |

# %% [markdown]
# The numbers are those of our spin glass, and yours will differ. Finding good candidates needs fewer
# calls than accurate probabilities do: lesson 11 uses 3,200. If you can afford only hundreds, as in
# a laboratory, fit a model to the measurements, and use its predictions as the reward.
#
# Run MCMC first in any case, from several initial states. It takes minutes to write, and chains
# that disagree show that mixing is slow. The library has these samplers for any environment, in
# [`gfl.baselines`](../docs/baselines.md).
#
# Our baselines treat the reward as an unknown function, as the GFlowNet does. If you know its
# structure, you can often design better proposals (problem 1), or compute the effect of one flip
# much faster than a whole reward. Either helps MCMC.

# %% [markdown] slideshow={"slide_type": "slide"}
# ## What to remember
#
# - MCMC needs no training, but mixes slowly between separated modes. Tempering helps.
# - A GFlowNet can win per reward call, if the reward has structure that a network can learn.
# - With a cheap reward, MCMC is often faster. Report calls and seconds, against tuned baselines.
# - One conditional network serves many targets.
# - Importance weights correct wrong proportions, but cannot restore a missing mode.

# %% [markdown]
# ## Quiz

# %% tags=["folded", "quiz"]
# Quiz: run this cell, and select an option to see the reason for it.
viz.show_quiz(
    viz.Question(
        "A Metropolis chain rejects a proposal. What is its sample for that step?",
        correct={
            "The current state, once more": (
                "These repeats are how states of high reward get their larger share."
            )
        },
        incorrect={
            "There is no sample for that step": (
                "Dropping the repeats would give too little weight to states that are hard to leave."
            ),
            "The proposal, with a lower weight": "A rejected proposal is discarded.",
            "A new, uniformly random state": "A restart would move the chain away from the target.",
        },
    ),
    viz.Question(
        "At equal reward calls, a GFlowNet has a tenth of the error of tuned MCMC. What follows?",
        correct={
            "It is the better choice if reward calls dominate the cost": (
                "Equal calls then mean nearly equal cost."
            )
        },
        incorrect={
            "It is also the more accurate sampler at equal running time": (
                "With a cheap reward, MCMC makes many more calls in the same time."
            ),
            "It is also the more accurate sampler with a smaller budget": (
                "Early in training, the GFlowNet was inaccurate on the spin glass too."
            ),
            "MCMC converges to the wrong distribution on this problem": (
                "MCMC converges to the target, but it may need many more steps."
            ),
        },
    ),
    viz.Question(
        "A sampler never produces one mode of the target. What do importance weights do about it?",
        correct={
            "Nothing: the estimate omits that mode": (
                "Weights change how much each sample counts, and there is no sample of that mode."
            )
        },
        incorrect={
            "They restore it, given enough samples": (
                "That holds only if the sampler gives the mode a positive probability."
            ),
            "They reveal it by becoming very unequal": (
                "The weights are equal if the sampled modes have the right proportions."
            ),
        },
    ),
    viz.Question(
        "Why does the GFlowNet lose on the parity problem?",
        correct={
            "The network does not learn the product of many spins in time": (
                "No smaller subset of a group predicts its parity, so learning is very slow."
            )
        },
        incorrect={
            "The modes are separated by states of extremely low reward": (
                "One flip changes log R by only 2. Separated modes would harm MCMC more."
            ),
            "There are more states than the spin glass has, so it needs more calls": (
                "Both problems have 2³⁶ states."
            ),
            "No forward policy with a fixed order can sample this target": (
                "Such a policy exists for every target. The difficulty is to learn it."
            ),
        },
    ),
)

# %% [markdown]
# ## Homework

# %% [markdown]
# **Problem 1.** Use your knowledge of the spin glass: let every tenth proposal flip all 36 spins.
# Does the Metropolis rule still apply? Run 32 chains at $T = 1$, with and without this proposal,
# and compare the errors. Why does a large error remain?

# %% tags=["homework"]
# def run_with_global_flips(compute_log_reward, rng, chain_count=32, step_count=2000):
#     spins, log_rewards = initialize_chains(compute_log_reward, chain_count, rng)
#     temperatures, samples = np.ones(chain_count), []
#     for step in range(1, step_count):
#         if step % 10 == 0:
#             proposal_log_rewards = ...
#             is_accepted = ...
#             spins = np.where(is_accepted[:, None], -spins, spins)
#             log_rewards = np.where(is_accepted, proposal_log_rewards, log_rewards)
#         else:
#             spins, log_rewards = advance_chains(
#                 compute_log_reward, spins, log_rewards, temperatures, rng
#             )
#         samples.append(spins)
#     return np.array(samples[step_count // 10 :])
#
#
# rng = np.random.default_rng(SEED)
# errors = np.zeros((5, 2))  # [run, (without, with)]
# for run in range(5):
#     local_samples = run_metropolis(spin_glass.compute_log_reward, 64_000, rng, chain_count=32)
#     global_samples = run_with_global_flips(spin_glass.compute_log_reward, rng)
#     errors[run, 0] = compute_marginal_error(estimate_marginals(local_samples), exact_marginals)
#     errors[run, 1] = compute_marginal_error(estimate_marginals(global_samples), exact_marginals)
# print(errors.mean(axis=0))

# %% [markdown]
# **Problem 2.** Importance weights made uniform samples accurate on the parity problem. Try 64,000
# uniform samples on the spin glass. Compute the **effective sample size**,
# $(\sum_i w_i)^2 / \sum_i w_i^2$: roughly, the number of samples from the target that would be as
# useful. Compare it with that of 2,000 samples from the trained `agent`.

# %% tags=["homework"]
# def compute_effective_size(log_weights):
#     return ...
#
#
# rng = np.random.default_rng(SEED)
# _, uniform_log_rewards = initialize_chains(spin_glass.compute_log_reward, 64_000, rng)
# uniform_size = compute_effective_size(...)
# trajectories = agent.sample(2000)
# agent_size = compute_effective_size(...)
# print(f"Effective sample size: uniform {uniform_size:.1f}, GFlowNet {agent_size:.0f}")

# %% [markdown]
# **Problem 3.** Is it the size of the groups that defeats the network? Use 12 groups of 3 spins,
# and train with the same budget. Predict the exact probability of parity $+1$ first. Which
# groups does the network learn, and what is different about the others?

# %% tags=["homework"]
# def compute_short_parities(spins):
#     return ...  # [n, 12]
#
#
# short_env = make_spin_env(lambda spins: compute_short_parities(spins).sum(axis=1))
# short_agent = gfl.GFNAgent(short_env, seed=SEED)
# short_agent.train(250, batch_size=BATCH_SIZE, snapshots=0, progress=False)
# short_parities = compute_short_parities(convert_to_spins(short_agent.sample(4000).terminals))
# print(np.mean(short_parities > 0, axis=0).round(2))

# %% [markdown]
# ## Papers
#
# - Wu, Wang and Zhang 2019, [Solving statistical mechanics using variational autoregressive
#   networks](https://arxiv.org/abs/1809.10606). A network that decides spins in a fixed order.
# - Zhang et al. 2022, [Generative flow networks for discrete probabilistic
#   modeling](https://arxiv.org/abs/2202.01361). GFlowNets for Ising models and other energies.
# - Kim et al. 2024, [Learning to scale logits for temperature-conditional
#   GFlowNets](https://arxiv.org/abs/2310.02823). One network for many temperatures.

# %%
ex.progress()

# %% [markdown]
# Next: [10 · Which proteins regulate which?](10_structure_learning.ipynb)
