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
# # 11 · What if there are too many to list?
#
# A chemist wants many good and *diverse* molecules to test, from far more than anybody could evaluate. You will search $9 \times 10^{12}$ strings that describe molecules, with 3,200 evaluations of the reward, and compare a GFlowNet with MCMC, a genetic algorithm and reinforcement learning.
#
# **Time** 75 minutes; you can pause after section 3.

# %% [markdown] slideshow={"slide_type": "slide"}
# **You will be able to**
#
# - write a reward for molecules in plain Python;
# - evaluate a sampler from its samples alone, when the states cannot be enumerated;
# - count *diverse* discoveries, and compare search methods by that count.
#
# **Builds on** [lesson 05](05_mode_counting.ipynb) (reward calls and MCMC) and [lesson 08](08_your_own_environment.ipynb) (temperature). You need no chemistry, and not lessons 09 and 10.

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
from gflowlab.baselines.policies import compute_reinforce_loss

from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import selfies
from rdkit import Chem, DataStructs, rdBase
from rdkit.Chem import Crippen, Draw, rdFingerprintGenerator
from scipy.special import logsumexp, softmax

SEED = 0
ex = exercises.load("molecules")

# %% [markdown]
# ## 1. A molecule as a string
#
# A molecule is a graph of atoms joined by bonds. Each element can form a limited number of bonds, its **valence**: four for carbon (C), three for nitrogen (N), two for oxygen (O), and one for fluorine (F) and chlorine (Cl). Hydrogen atoms take all the unused bonds, and are usually not written. The other atoms are called **heavy atoms**.
#
# Chemists write such a graph as a **SMILES** string. `CCO` is a chain of two carbons and an oxygen: ethanol. `=` is a double bond and `#` a triple bond, which count as two and three bonds. Round brackets hold a side branch, and two equal digits close a ring: `C1CC1` is a ring of three carbons. The chemistry library RDKit reads SMILES. Can we build molecules by appending SMILES characters?

# %%
rng = np.random.default_rng(SEED)
random_smiles = ["".join(rng.choice(list("CNOF=()1"), 12)) for _ in range(1000)]
with rdBase.BlockLogs():  # suppresses RDKit's message for each invalid string
    valid_count = sum(Chem.MolFromSmiles(smiles) is not None for smiles in random_smiles)
print(f"{valid_count} of 1,000 random strings are molecules. The first three:", *random_smiles[:3])

# %% [markdown]
# Almost all are invalid: a bracket stays open, or an atom has too many bonds. A mask could prevent this, as in lesson 02, but it would have to track every open bracket, ring and bond. It is simpler to change the notation.
#
# **SELFIES** is another notation, in which *every* string is valid. Its decoder converts SELFIES to SMILES, and keeps track of each atom's unused bonds. If an atom has too few unused bonds for a double or triple bond, the decoder makes a single or double bond instead. When the latest atom has no unused bond, the decoder ignores the rest of the string. So `[F][C][C]` is the molecule `FCC`, but `[C][F][C]` is only `CF`: fluorine has used its one bond for the first carbon.
#
# Our alphabet has twelve **tokens**: eight that add one atom (`=O` is an oxygen with a double bond to the previous atom), and four fragments of several SELFIES symbols. You do not need to read those symbols: the comments say what each fragment is. From here on, a **string** is a tuple of token names, such as `("C", "C", "O")`. A string of only `ring` tokens has no atom, and decodes to an empty molecule.

# %%
TOKENS = {name: f"[{name}]" for name in ["C", "=C", "N", "O", "F", "Cl", "=O", "#N"]} | {
    "ketone": "[C][=Branch1][C][=O]",  # a carbon with an oxygen as a side branch
    "branch": "[C][Branch1][C][C]",  # a carbon with a carbon as a side branch
    "ring": "[Ring1][=Branch1]",  # a bond to the atom five positions back: it closes a ring
    "benzene": "[C][=C][C][=C][C][=C][Ring1][=Branch1]",  # a ring of six carbons
}


@cache
def decode_string(string):
    """Return the SMILES of a tuple of token names."""
    return selfies.decoder("".join(TOKENS[name] for name in string))


# %% [markdown] slideshow={"slide_type": "slide"}
# Every string of tokens decodes to a molecule. In the drawings, a corner or a line end with no letter is a carbon, and hydrogens appear only beside other letters. In C, F, benzene, the fluorine can form no further bond, so the last token is ignored.


# %% slideshow={"slide_type": "-"} tags=["folded"]
# Define plot_molecules, plot four strings, and check that random SMILES are mostly invalid.
def plot_molecules(smiles_list, titles):
    """Plot the molecules of `smiles_list` in two columns."""
    options = Draw.MolDrawOptions()
    options.fixedBondLength, options.minFontSize = 28, 16
    row_count = (len(smiles_list) + 1) // 2
    figure = plt.figure(figsize=(6.4, 1.8 * row_count), layout="constrained")
    for index, (smiles, title) in enumerate(zip(smiles_list, titles, strict=True)):
        ax = figure.add_subplot(row_count, 2, index + 1)
        ax.imshow(Draw.MolToImage(Chem.MolFromSmiles(smiles), size=(420, 190), options=options))
        ax.set_title(title, fontsize="medium")
        ax.set_axis_off()
    plt.show()


example_strings = [
    ("C", "C", "O"),
    ("C", "F", "benzene"),
    ("N", "C", "C", "C", "C", "O", "ring"),
    ("C", "ketone", "N", "benzene", "O"),
]
plot_molecules(
    [decode_string(string) for string in example_strings],
    [f"{', '.join(string)}\nSMILES: {decode_string(string)}" for string in example_strings],
)
assert valid_count < 20, f"Under 20 random SMILES strings should be valid, not {valid_count}"

# %% [markdown]
# ### Exercise 1: the reward
#
# A real project scores a molecule with a simulation or a trained model. We use two cheap properties: the number of heavy atoms $n$, and a measure of solubility called logP. Despite its name, logP is not a log-probability. A drug must dissolve in blood and also cross fatty membranes, so it needs a moderate value.

# %% [markdown] slideshow={"slide_type": "slide"}
# A molecule's **logP** measures whether it dissolves better in water (below 0) or in fat (above 0). The reward compares logP and the number $n$ of non-hydrogen (heavy) atoms with targets, marked $*$:
#
# $$\log R(x) = -\lvert \text{logP} - \text{logP}^* \rvert - \frac{\lvert n - n^* \rvert}{4}.$$
#
# The best value is 0. With targets of 1 and 20, a molecule with a logP of 1.5 and 16 heavy atoms has $\log R = -0.5 - 1 = -1.5$.

# %% [markdown]
# `Chem.MolFromSmiles(smiles)` returns a molecule, `Crippen.MolLogP(molecule)` estimates its logP, and `molecule.GetNumHeavyAtoms()` returns $n$. For ethanol:

# %%
ethanol = Chem.MolFromSmiles("CCO")
print(f"logP = {Crippen.MolLogP(ethanol):.4f}, n = {ethanol.GetNumHeavyAtoms()}")


# %%
def log_score(smiles, target_logp, target_atom_count):
    """Return log R of a molecule, as one number.

    smiles: the molecule, as text.  target_logp, target_atom_count: numbers.
    """
    raise NotImplementedError  # your code here


ex.log_score.check(log_score)

# %%
# Stuck? Remove a # and run this cell.
# ex.log_score.hint()
# ex.log_score.solution()

# %% [markdown]
# ## 2. Strings are not molecules
#
# `gfl.Sequences` is an environment that appends one token at each step, and takes any Python function as its reward. Start with a case that we can enumerate: strings of length 3, with only the first six tokens as the alphabet. There are $6^3 = 216$.
#
# At temperature $T$, a perfectly trained GFlowNet samples each *string* in proportion to $R^{1/T}$. But several strings can give the same molecule. To detect this, we convert each to its **canonical SMILES**, which is the same for all ways of writing a molecule.

# %%
log_score = ex.log_score.use(log_score)


def score_short_string(string):
    """Return log R of a tuple of token names, with targets that suit three tokens."""
    return log_score(decode_string(string), 1, 4)  # target logP 1, target size 4 heavy atoms


small_env = gfl.Sequences(list(TOKENS)[:6], 3, log_reward=score_short_string)
canonical_smiles = [Chem.CanonSmiles(decode_string(string)) for string in small_env.terminals]

# For the strings ["CO", "CF", "CO"], np.unique would return:
#   molecule_names        ["CF", "CO"]  the distinct molecules
#   first_string_indices  [1, 0]        one string for each molecule
#   molecule_indices      [1, 0, 1]     the molecule of each string
#   string_counts         [1, 2]        the number of strings of each molecule
molecule_names, first_string_indices, molecule_indices, string_counts = np.unique(
    canonical_smiles, return_index=True, return_inverse=True, return_counts=True
)


def compute_molecule_probabilities(log_rewards, temperature):
    """Return two distributions [molecule] for the strings' log_rewards [string].

    sampled: the result of sampling each string in proportion to R^(1/T).
    intended: each molecule in proportion to R^(1/T).
    """
    string_probabilities = softmax(log_rewards / temperature)
    sampled = np.bincount(molecule_indices, weights=string_probabilities)
    intended = softmax(log_rewards[first_string_indices] / temperature)
    return sampled, intended


# %% [markdown]
# The labels in the next plot are SMILES. For example, `CCl` is a carbon bonded to a chlorine, and `ClOCl` is an oxygen between two chlorines.

# %% [markdown] slideshow={"slide_type": "slide"}
# The bars show a perfect sampler of *strings*. The marks show a perfect sampler of *molecules*, which gives each a probability proportional to $R^{1/T}$.
#
# **Predict first, then drag.** Is there a temperature at which the two agree? Which molecules are sampled too often at a high temperature?


# %% book_values={"temperature": [0.1, 0.2, 0.5, 1, 2, 5]} slideshow={"slide_type": "-"} tags=["folded"]
# Plot the five most oversampled and the five most undersampled molecules.
@viz.panel(
    figsize=(6.5, 3.8), temperature=viz.list_slider("Temperature", [0.1, 0.2, 0.5, 1, 2, 5], 1)
)
def plot_molecule_probabilities(ax, temperature):
    sampled, intended = compute_molecule_probabilities(small_env.log_rewards, temperature)
    top_indices = np.argsort(intended - sampled)[np.r_[:5, -5:0]]
    ax.barh(range(10), sampled[top_indices], color=viz.style.BLUE, label="sampling strings")
    marker_style = {"color": viz.style.ORANGE, "markersize": 12, "markeredgewidth": 3}
    ax.plot(intended[top_indices], range(10), "|", label="sampling molecules", **marker_style)
    ax.set_yticks(range(10), [f"{molecule_names[i]} ({string_counts[i]})" for i in top_indices])
    ax.tick_params(axis="y", labelfontfamily="monospace")  # distinguishes Cl from CI
    ax.invert_yaxis()
    ax.legend(loc="lower right")
    title = f"The largest differences among {len(molecule_names)} molecules"
    viz.style.label(ax, title, "probability", "SMILES (number of strings)")
    return sampled


# %% [markdown]
# <details><summary>Explanation</summary>
#
# They agree at none of these temperatures. A molecule's probability is proportional to its $R^{1/T}$ *times its number of strings*. A chain can be written from either end. And once the decoder ignores the rest of a string, every choice of the remaining tokens gives the same molecule. So very small molecules have many strings. At a high temperature these are the most probable. At $T = 0.1$ the differences in reward are larger, so good molecules come first, but the factor remains.
#
# Lesson 01 had the same bias: treating a graph as a tree weights each state by its number of trajectories. To remove it, make the molecule itself the state, as the first GFlowNet paper did. Its several trajectories then share one reward.
#
# </details>
#
# This breaks lesson 08's rule that each object has exactly one terminal state. For a posterior, that would be an error. A search can tolerate it, because we score every candidate and keep only the good ones. The bias changes *which* good molecules we find first, but cannot make a poor one count as good.
#
# The bias grows with the length of the strings. In the next section, a string has 12 positions, and each holds one of 12 tokens. Suppose that the decoder ignores the last 4 positions. They can hold anything, so this molecule has at least $c = 12^4 = 20{,}736$ strings.
#
# Its probability is proportional to $c\,R^{1/T} = e^{(\log R + T \log c)/T}$. So having $c$ strings has the same effect as adding $T \log c$ to $\log R$. Even at $T = 0.1$, that adds about 1. Diverse strings need not be diverse molecules, so we will always count molecules.

# %% tags=["folded"]
# Check the explanation.
top_string_counts = {}
for temperature in (0.1, 0.2, 0.5, 1, 2, 5):
    sampled, intended = compute_molecule_probabilities(small_env.log_rewards, temperature)
    l1_distance = np.abs(sampled - intended).sum()
    assert l1_distance > 0.3, f"The two should differ at T = {temperature}: L1 {l1_distance:.2f}"
    top_string_counts[temperature] = string_counts[sampled.argmax()]
assert top_string_counts[5] >= 8 > top_string_counts[0.1], (
    f"Only a high temperature should favour a molecule with many strings: {top_string_counts}"
)

# %% [markdown]
# ## 3. Evaluating a sampler without enumeration
#
# Now use the whole alphabet of 12 tokens, and strings of length 12. There are $12^{12} \approx 9 \times 10^{12}$ strings. We cannot compute $Z = \sum_x R(x)$, or the exact L1 error. But for any one string $x$ we know $R(x)$. We also know the probability $p(x)$ that the GFlowNet samples it: the product of $P_F$ along its only trajectory.

# %% [markdown] slideshow={"slide_type": "slide"}
# A sample's **importance weight** is its reward divided by its probability, $w(x) = R(x) / p(x)$. A perfect sampler has $p(x) = R(x)/Z$, so every weight equals $Z$. For any sampler that can reach every state, the *mean* weight is $Z$:
#
# $$\sum_x p(x)\, w(x) = \sum_x R(x) = Z.$$
#
# For example, sample two states with rewards 1 and 3 equally often. The weights are 2 and 6, and their mean is $Z = 4$.

# %% [markdown]
# ### Exercise 2: estimate log Z
#
# From $N$ samples, return $\log\big(\frac1N \sum_i w_i\big)$. The weights can be too large or too small for a floating-point number, so work with logarithms: `logsumexp(a)` computes $\log \sum_i e^{a_i}$ safely.

# %%
print(f"{logsumexp([1000, 1000]):.3f}")  # 1000 + log 2, although np.exp(1000) overflows


# %%
def estimate_log_z(log_rewards, log_probs):
    """Return the logarithm of the mean importance weight, as one number.

    log_rewards: [N], log R of each sample.  log_probs: [N], log p of each sample.
    """
    raise NotImplementedError  # your code here


ex.estimate_log_z.check(estimate_log_z)

# %%
# Stuck? Remove a # and run this cell.
# ex.estimate_log_z.hint()
# ex.estimate_log_z.solution()

# %% [markdown] slideshow={"slide_type": "slide"}
# If one importance weight is much larger than the others, their mean depends on that one sample. The **effective sample size** (ESS) measures how equal the $N$ weights are:
#
# $$\text{ESS} = \frac{\left(\sum_i w_i\right)^2}{\sum_i w_i^2}.$$
#
# It is $N$ if all weights are equal, and near 1 if one dominates. The weights 2 and 6 give $64/40 = 1.6$.

# %% [markdown]
# ### Exercise 3: the effective sample size
#
# Return the ESS. Multiplying all weights by one number does not change it, so you can rescale them before `np.exp`, to avoid overflow.


# %%
def effective_size(log_rewards, log_probs):
    """Return the effective sample size: one number, from 1 to N.

    log_rewards: [N], log R of each sample.  log_probs: [N], log p of each sample.
    """
    raise NotImplementedError  # your code here


ex.effective_size.check(effective_size)

# %%
# Stuck? Remove a # and run this cell.
# ex.effective_size.hint()
# ex.effective_size.solution()

# %% [markdown]
# ### A test where the answer is known
#
# First test both diagnostics on the 216 strings, where we can compute $\log Z$ exactly. At temperature $T$, $R^{1/T}$ replaces $R$ in the weights and in $Z$. We take $T = 0.1$, and 600 samples from each of four samplers. The last is perfect on the strings that begin with `C`, but never samples any other.

# %% tags=["nbval-ignore-output"]
estimate_log_z = ex.estimate_log_z.use(estimate_log_z)
effective_size = ex.effective_size.use(effective_size)

target_logits = small_env.log_rewards / 0.1
begins_with_carbon = np.array([string[0] == "C" for string in small_env.terminals])
test_samplers = {  # the probability of each string
    "uniform": np.full(216, 1 / 216),
    "too flat": softmax(target_logits / 2),
    "perfect": softmax(target_logits),
    "misses a region": softmax(np.where(begins_with_carbon, target_logits, -np.inf)),
}
test_ess, log_z_errors = {}, {}
print(f"{'sampler':16}{'ESS':>5}{'error of log Z':>16}")
for name, probabilities in test_samplers.items():
    indices = np.random.default_rng(SEED).choice(216, size=600, p=probabilities)
    log_rewards, log_probs = target_logits[indices], np.log(probabilities[indices])
    test_ess[name] = effective_size(log_rewards, log_probs)
    log_z_errors[name] = estimate_log_z(log_rewards, log_probs) - logsumexp(target_logits)
    print(f"{name:16}{test_ess[name]:5.0f}{log_z_errors[name]:16.2f}")

# %% tags=["folded"]
# Check the claims about the four samplers.
assert test_ess["uniform"] < test_ess["too flat"] < test_ess["perfect"], (
    f"The ESS should increase as the sampler approaches the target: {test_ess}"
)
assert max(abs(log_z_errors[name]) for name in ("uniform", "too flat", "perfect")) < 0.7, (
    f"A sampler that reaches every string should estimate log Z: {log_z_errors}"
)
assert test_ess["misses a region"] > 599 and log_z_errors["misses a region"] < -0.7, (
    f"A missing region should lower log Z but not the ESS: {log_z_errors}, {test_ess}"
)

# %% [markdown]
# The ESS rises as the sampler approaches the target, and the first three samplers all estimate $\log Z$ approximately. The last has a perfect ESS and the worst estimate. So **a low ESS shows that a sampler is inaccurate, but a high ESS does not prove that it is accurate.** The weights say nothing about a region that is never sampled.
#
# ### The large problem
#
# Now train a GFlowNet on the large problem, with a target logP of 1 and 20 heavy atoms. Each evaluation of the reward is a **reward call**, and the budget is 3,200 of them: 200 batches of 16. The temperature is again 0.1, so the target is proportional to $R^{10}$.
#
# We disable annealing and random actions. They protect against mode collapse (lesson 05), but they spend reward calls on poor strings, and this budget is very small. For so short a run, we use a small network with no weights per position (`positional=False`), and a high, constant learning rate.
#
# To try a reward of your own, change `compute_log_reward`, and set `GOOD_THRESHOLD` to suit its scale. Then run the cells from here on. The text describes the original reward.

# %%
log_score = ex.log_score.use(log_score)


@cache
def compute_log_reward(smiles):
    """Return log R of a molecule, for the rest of the lesson."""
    return log_score(smiles, 1, 20)


GOOD_THRESHOLD = -0.5  # a molecule is good if its log R is above this
REWARD_CALLS = 3200
BATCH_SIZE = 16
LENGTH = 12
TRAIN_SETTINGS = {
    "batch_size": BATCH_SIZE,
    "lr_decay": None,
    "explore": 0,
    "anneal": False,
    "progress": False,
    "snapshots": 0,
}


def score_string(string):
    """Return log R of a tuple of token names."""
    return compute_log_reward(decode_string(string))


env = gfl.Sequences(list(TOKENS), LENGTH, log_reward=score_string, positional=False)


def make_gflownet(seed):
    return gfl.GFNAgent(env, temperature=0.1, hidden=(32, 32), seed=seed)


SEEDS = [10 * SEED + index for index in range(3)]  # section 5 uses all three
agent = make_gflownet(SEEDS[0])
history = agent.train(REWARD_CALLS // BATCH_SIZE, lr=0.02, **TRAIN_SETTINGS)

# %% tags=["nbval-ignore-output"]
estimate_log_z = ex.estimate_log_z.use(estimate_log_z)
effective_size = ex.effective_size.use(effective_size)


def print_diagnostics(name, sampler, samples):
    """Print the estimate of log Z and the ESS. Return (log R, log p, estimated log Z, ESS)."""
    tempered_log_rewards = samples.log_rewards / sampler.temperature
    log_probs = sampler.log_prob(samples.terminals)
    sample_ess = effective_size(tempered_log_rewards, log_probs)
    log_z = estimate_log_z(tempered_log_rewards, log_probs)
    print(f"{name}: estimated log Z {log_z:.1f}, ESS {sample_ess:.0f} of {len(log_probs)}")
    return samples.log_rewards, log_probs, log_z, sample_ess


untrained_agent = make_gflownet(SEEDS[0])
untrained_samples = untrained_agent.sample(600, seed=SEED)
trained_samples = agent.sample(600, seed=SEED)
diagnostics = {
    "Untrained": print_diagnostics("Untrained", untrained_agent, untrained_samples),
    "Trained": print_diagnostics("Trained", agent, trained_samples),
}

# %% [markdown]
# Both lines estimate the *same* $\log Z$. With so low an ESS, each depends on a few samples, and can be far too low. But an estimate is rarely far too high: the weights are positive and their mean is $Z$, so it exceeds $k Z$ with a probability of at most $1/k$ (Markov's inequality). If two estimates differ greatly, believe the larger one.
#
# In our run, that is the *untrained* agent's: about 20 against 15, a factor of over 100 in $Z$. (A separate run with 20,000 uniformly random strings, far more than our budget, gave 21.8.) So **the trained agent misses most of $Z$**, like the sampler that "misses a region" in the test. It has concentrated on some kinds of good strings, and almost never samples the others. The untrained agent samples all kinds, but rarely a good string; with another seed, its 600 samples may contain none.

# %% [markdown] slideshow={"slide_type": "slide"}
# A perfect sampler has $\log p(x) = \frac1T \log R(x) - \log Z$: a line of slope $1/T = 10$. We do not know $Z$, so **compare only the slope**, not the height. The trained samples rise more slowly: relative to good strings, poor ones are still sampled too often.

# %% slideshow={"slide_type": "-"} tags=["folded", "nbval-ignore-output"]
# Plot log p against log R, and check the claims if the problem is unchanged.
_, axes = plt.subplots(1, 2, figsize=(8.4, 3.6), sharex=True, sharey=True, layout="constrained")
log_weight_stds = {}
_, _, trained_log_z, trained_ess = diagnostics["Trained"]
for ax, (name, (log_rewards, log_probs, _, _)) in zip(axes, diagnostics.items(), strict=True):
    log_weight_stds[name] = np.std(log_rewards / agent.temperature - log_probs)
    ax.plot(log_rewards, log_probs, ".", alpha=0.6, color=viz.style.BLUE, label="sample")
    line_style = {
        "color": viz.style.ORANGE,
        "label": "slope of a perfect sampler\n(arbitrary height)",
    }
    ax.plot([-1.5, 0], np.array([-1.5, 0]) / agent.temperature - trained_log_z, **line_style)
    title = f"{name}\nstandard deviation of log w: {log_weight_stds[name]:.1f}"
    viz.style.label(ax, title, "log R(x)", "log p(x)")
axes[0].legend(loc="upper left")
plt.show()
reference_log_rewards = [
    ex.log_score.reference(decode_string(string), 1, 20)
    for string in trained_samples.terminals[:50]
]
is_original_problem = (GOOD_THRESHOLD, REWARD_CALLS, LENGTH) == (-0.5, 3200, 12) and np.allclose(
    trained_samples.log_rewards[:50], reference_log_rewards, atol=0.01
)
if is_original_problem:
    assert trained_ess < 120, f"The ESS should be under a fifth of 600, not {trained_ess:.0f}"
    assert log_weight_stds["Trained"] < 0.8 * log_weight_stds["Untrained"], (
        f"Training should make the log-weights more equal: {log_weight_stds}"
    )
else:
    print("You have changed the problem, so the claims about the original one are not checked.")

# %% [markdown]
# A perfect sampler's log-weights are all equal, so their standard deviation is 0. Training has reduced it, among the strings that the agent samples. The ESS hardly shows this progress, because a few weights still dominate. `agent.report()` computes these diagnostics for you.
#
# This GFlowNet would be useless for estimating a posterior. But a chemist does not need exact probabilities, only many good molecules.
#
# ## 4. Counting diverse molecules
#
# A laboratory can make only a few molecules. If they are almost identical, they may all fail for the same reason, such as toxicity, which our reward does not measure. So similar molecules should count only once.

# %% [markdown] slideshow={"slide_type": "slide"}
# A molecule's **fingerprint** is the set of small patterns of atoms that it contains. For ethanol, `CCO`, these include C, O, C–O and C–C–O. The **Tanimoto distance** between two fingerprints $A$ and $B$ is
#
# $$d(A, B) = 1 - \frac{\lvert A \cap B \rvert}{\lvert A \cup B \rvert}.$$
#
# It is 0 for equal fingerprints, and 1 if they share no pattern. For $\{a, b, c\}$ and $\{b, c, d\}$ it is $1 - 2/4 = 0.5$.

# %% [markdown]
# ### Exercise 4: the diverse top k
#
# Go through the candidates from the highest score to the lowest. Select one if its distance to every candidate selected so far is greater than `min_distance`. Stop when you have `k`, or when no candidates remain.
#
# For example, candidates 0, 1 and 2 score 5, 9 and 8, and only the last two are close to each other. With `k = 2` you select 1, skip 2, and select 0. The result is `[1, 0]`.


# %%
def diverse_top(scores, distances, k, min_distance):
    """Return a list of the indices of at most k diverse candidates, best first.

    scores: [n]. Equal scores may be taken in any order.
    distances: [n, n], between candidates.  k: at least 1.
    """
    raise NotImplementedError  # your code here


ex.diverse_top.check(diverse_top)

# %%
# Stuck? Remove a # and run this cell.
# ex.diverse_top.hint()
# ex.diverse_top.solution()

# %% [markdown]
# The same function can count a search's **diverse discoveries**. Take its good molecules, with $\log R > -0.5$, in the order in which they were found. Count one only if it is far from all those already counted. Papers often call this the *number of modes*.

# %%
diverse_top = ex.diverse_top.use(diverse_top)


def find_good_molecules(strings):
    """Return {canonical SMILES: the reward call that first found it} for the good molecules."""
    first_calls = {}
    for call, string in enumerate(strings, start=1):
        if score_string(string) > GOOD_THRESHOLD:
            first_calls.setdefault(Chem.CanonSmiles(decode_string(string)), call)
    return first_calls


def compute_distances(smiles_list):
    """Return the Tanimoto distances [n, n] between n molecules."""
    generator = rdFingerprintGenerator.GetMorganGenerator(radius=2)  # patterns within 2 bonds
    fingerprints = [generator.GetFingerprint(Chem.MolFromSmiles(smiles)) for smiles in smiles_list]
    similarities = [DataStructs.BulkTanimotoSimilarity(row, fingerprints) for row in fingerprints]
    return 1 - np.array(similarities)


def find_diverse_discoveries(first_calls, distances, min_distance):
    """Return the reward call of each diverse discovery, in ascending order."""
    if not first_calls:
        return np.zeros(0, dtype=int)
    calls = np.array(list(first_calls.values()))
    priorities = -calls  # diverse_top starts from the highest value, which is the earliest call
    return calls[diverse_top(priorities, distances, len(calls), min_distance)]


# %% [markdown]
# ## 5. A comparison at equal cost
#
# Three baselines get the same 3,200 reward calls as the GFlowNet's training:
#
# - **Markov chain Monte Carlo** (MCMC) changes one token at a time, and accepts or rejects each change, as in lesson 05.
# - A **genetic algorithm** keeps a population of strings, and selects the best quarter as parents. It makes each string of the next population by **crossover**, which joins the start of one parent to the end of another, and **mutation**, which replaces some tokens at random. It is a standard baseline for molecules.
# - A **reward maximiser** uses reinforcement learning. It trains the same network as the GFlowNet, with another loss. It shows how much we gain by learning a policy at all.
#
# The maximiser trains by **REINFORCE**. Sample a batch, and give each string the **return**
#
# $$G(x) = \frac{R(x)}{R_\text{max}} - 0.03 \log p(x).$$
#
# Then increase $\log p(x)$ for the strings whose return is above the batch's mean, and decrease it for the others. Dividing by the batch's largest reward, $R_\text{max}$, makes the scale of $R$ irrelevant. The second term is the **entropy bonus**. It is larger for improbable strings, so it opposes a collapse to the single best string.
#
# If we treat $R_\text{max}$ as a constant, the mean return is highest for $p(x) \propto e^{R(x) / (0.03\,R_\text{max})}$; we omit the proof. The GFlowNet's target is $p(x) \propto e^{\log R(x) / 0.1}$. For example, compare a string with $\log R = -0.1$, so $R = 0.905$, with a best string, which has $R = R_\text{max} = 1$. The maximiser's target makes it $e^{-0.095/0.03} \approx 0.04$ times as probable, and the GFlowNet's $e^{-1} \approx 0.37$ times. So *both* targets spread their probability over many good strings, and the maximiser's is more concentrated.
#
# Each method's settings were tuned for the discoveries at a distance above 0.6, where two molecules share under 40% of their combined patterns. The tuning runs are not counted in the budget; with an expensive reward, you could not afford them. Within a run, every evaluation counts, even a repeated one. One run cannot rank random methods, so we run each on three seeds. Reading the next cell is optional.


# %%
def run_genetic_algorithm(score_string, call_count, seed, population_size=40, mutation_rate=0.2):
    """Return the `call_count` strings that the genetic algorithm evaluates, in order."""
    rng = np.random.default_rng(seed)
    tokens = np.array(list(TOKENS), dtype=object)
    population = rng.choice(tokens, size=(population_size, LENGTH))
    evaluated_strings = []
    while len(evaluated_strings) < call_count:
        strings = [tuple(row) for row in population]
        evaluated_strings += strings
        scores = np.array([score_string(string) for string in strings])
        parents = population[np.argsort(-scores)[: population_size // 4]]

        first_parents, second_parents = rng.choice(parents, size=(2, population_size))
        crossover_points = rng.integers(1, LENGTH, size=(population_size, 1))
        children = np.where(np.arange(LENGTH) < crossover_points, first_parents, second_parents)
        is_mutated = rng.random(children.shape) < mutation_rate
        population = np.where(is_mutated, rng.choice(tokens, size=children.shape), children)
    return evaluated_strings[:call_count]


def run_mcmc(score_string, call_count, seed, chain_count=4, temperature=0.2):
    """Return the `call_count` strings that the Metropolis chains evaluate, in order."""
    rng = np.random.default_rng(seed)
    chains = [tuple(row) for row in rng.choice(list(TOKENS), (chain_count, LENGTH)).tolist()]
    evaluated_strings = list(chains)
    for call in range(chain_count, call_count):
        string, position = chains[call % chain_count], rng.integers(LENGTH)
        others = [token for token in TOKENS if token != string[position]]
        new_token = others[rng.integers(len(others))]
        proposal = (*string[:position], new_token, *string[position + 1 :])
        evaluated_strings.append(proposal)
        # Accept with probability min(1, (R_proposal / R_string) ** (1 / temperature)).
        if temperature * np.log(rng.random()) < score_string(proposal) - score_string(string):
            chains[call % chain_count] = proposal
    return evaluated_strings


runs = {  # {method: for each seed, the strings that it evaluated}
    name: [run(score_string, REWARD_CALLS, seed) for seed in SEEDS]
    for name, run in {"Genetic algorithm": run_genetic_algorithm, "MCMC": run_mcmc}.items()
}


# %%
def make_maximiser(seed):
    """GFNAgent supplies the network and the training loop. With this loss it is not a GFlowNet."""
    return gfl.GFNAgent(
        env, loss=compute_reinforce_loss, loss_args={"entropy": 0.03}, hidden=(32, 32), seed=seed
    )


step_count = REWARD_CALLS // BATCH_SIZE
runs["Reward maximiser"] = [
    make_maximiser(seed).train(step_count, lr=0.01, **TRAIN_SETTINGS).terminals for seed in SEEDS
]

# %%
runs["GFlowNet"] = [history.terminals]  # section 3 trained the first seed
for seed in SEEDS[1:]:
    runs["GFlowNet"].append(
        make_gflownet(seed).train(step_count, lr=0.02, **TRAIN_SETTINGS).terminals
    )
MIN_DISTANCES = [0.0, 0.4, 0.6, 0.7, 0.8]


def count_discoveries(strings):
    """Return {min_distance: the number of diverse discoveries after each reward call}."""
    first_calls = find_good_molecules(strings)
    distances = compute_distances(list(first_calls))
    curves = {}
    for min_distance in MIN_DISTANCES:
        calls = find_diverse_discoveries(first_calls, distances, min_distance)
        curves[min_distance] = np.bincount(calls, minlength=REWARD_CALLS + 1).cumsum()
    return curves


discoveries = {name: [count_discoveries(strings) for strings in runs[name]] for name in runs}

# %% [markdown] slideshow={"slide_type": "slide"}
# Each line is the mean of three seeds, and its band is their range. At a minimum distance of 0, every distinct fingerprint counts.
#
# **Predict first, then drag.** Which method loses the most when similar molecules count only once? Does the reward maximiser collapse to a few molecules?


# %% book_values={"min_distance": [0.0, 0.4, 0.6, 0.7, 0.8]} slideshow={"slide_type": "-"} tags=["folded"]
# Plot each method's diverse discoveries against its reward calls.
METHODS = ["GFlowNet", "Reward maximiser", "MCMC", "Genetic algorithm"]


def get_curves(name, min_distance):
    """Return the number of diverse discoveries [seed, reward call] of the method `name`."""
    return np.array([curves[min_distance] for curves in discoveries[name]])


@viz.panel(figsize=(6.5, 3.8), min_distance=viz.list_slider("Minimum distance", MIN_DISTANCES, 0.6))
def plot_discoveries(ax, min_distance):
    totals = {}
    for index, name in enumerate(METHODS):
        curves = get_curves(name, min_distance)
        totals[name] = curves[:, -1].mean()
        colour, line_style = viz.style.COLOURS[index], ["-", "--", "-.", ":"][index]
        label = f"{name}: {totals[name]:.0f}"
        ax.plot(curves.mean(axis=0), linestyle=line_style, color=colour, label=label)
        limits = curves.min(axis=0), curves.max(axis=0)
        ax.fill_between(range(REWARD_CALLS + 1), *limits, color=colour, alpha=0.15, linewidth=0)
    ax.legend(loc="upper left")
    title = f"Good molecules more than {min_distance} apart"
    viz.style.label(ax, title, "reward calls", "diverse discoveries")
    return totals


# %% [markdown]
# <details><summary>Explanation</summary>
#
# MCMC loses over half of its molecules between the distances 0 and 0.6. Each of its strings differs from an earlier one by a single token, so a new good molecule is usually a near-copy.
#
# The two learned policies lose a smaller share, and the maximiser does not collapse within this budget. Once a policy has learned which tokens make a good molecule, each sample is an independent candidate.
#
# </details>

# %% [markdown] slideshow={"slide_type": "slide"}
# The next figure shows the final count of every run. **At a distance of 0.6, the GFlowNet finds about twice as many diverse molecules as MCMC or the genetic algorithm.** The maximiser's mean is also above theirs, but its runs vary widely.

# %% slideshow={"slide_type": "-"} tags=["folded", "nbval-ignore-output"]
# Plot each run's final count at three distances, and check the claims.
_, axes = plt.subplots(1, 3, figsize=(8.4, 2.8), sharey=True, layout="constrained")
mean_counts = {name: {} for name in METHODS}  # {method: {min_distance: mean over the seeds}}
for ax, min_distance in zip(axes, (0, 0.6, 0.8), strict=True):
    for index, name in enumerate(METHODS):
        counts = get_curves(name, min_distance)[:, -1]
        mean_counts[name][min_distance] = float(counts.mean())
        ax.barh(name, counts.mean(), color=viz.style.COLOURS[index], alpha=0.6)
        ax.plot(counts, index + np.array([-0.2, 0, 0.2]), ".", color="black")
    ax.set(title=f"Minimum distance {min_distance}", xlabel="diverse discoveries")
axes[0].set_ylabel("bar: mean; dot: one seed")
axes[0].invert_yaxis()
plt.show()
if is_original_problem:
    gflownet, maximiser, mcmc, genetic = mean_counts.values()
    assert 0.5 < gflownet[0] / mcmc[0] < 2, f"Counts at 0 should be similar: {mean_counts}"
    assert mcmc[0.6] / mcmc[0] < min(
        0.5, gflownet[0.6] / gflownet[0], maximiser[0.6] / maximiser[0]
    ), f"MCMC should lose over half, and more than the learned policies: {mean_counts}"
    baseline_count = max(mcmc[0.6], genetic[0.6])
    assert gflownet[0.6] > 1.5 * baseline_count and maximiser[0.6] > baseline_count, (
        f"Both learned policies should exceed MCMC and the genetic algorithm at 0.6: {mean_counts}"
    )
    assert 0.5 < gflownet[0.6] / maximiser[0.6] < 2, (
        f"The learned policies should be within a factor of 2 at 0.6: {mean_counts}"
    )
    assert max(counts[0.8] for counts in mean_counts.values()) < 35, (
        f"Every method should have under 35 at 0.8: {mean_counts}"
    )

# %% [markdown]
# The advantage depends on the distance. At 0, near-copies count, unless their fingerprints are equal, and MCMC is about as good as the GFlowNet. At 0.8, every method finds very few.
#
# Three seeds do not rank the GFlowNet and the maximiser: compare the distance between their bars with the spread of the dots. The maximiser's worst run can also be below a baseline's best. So the GFlowNet's gain may come from *learning a policy that stays random*, rather than from its particular loss. As section 3 showed, it did not need to be an accurate sampler for this.
#
# ### A shortlist
#
# Finally, select a shortlist for the laboratory: the six best molecules of the first GFlowNet that are more than 0.7 apart.

# %%
diverse_top = ex.diverse_top.use(diverse_top)
candidates = list(find_good_molecules(history.terminals))
candidate_scores = np.array([compute_log_reward(smiles) for smiles in candidates])
shortlist = []
if candidates:
    shortlist = diverse_top(candidate_scores, compute_distances(candidates), 6, 0.7)

# %% [markdown] slideshow={"slide_type": "slide"}
# All six are close to the target logP and size, and their fingerprints differ. What do they still have in common?

# %% slideshow={"slide_type": "-"} tags=["folded", "nbval-ignore-output"]
# Plot the shortlist.
if candidates:
    plot_molecules(
        [candidates[index] for index in shortlist],
        [f"log R = {candidate_scores[index]:z.2f}" for index in shortlist],
    )
else:
    print(f"No molecule has log R above {GOOD_THRESHOLD}. Lower GOOD_THRESHOLD in section 3.")
if is_original_problem:
    assert len(shortlist) == 6, f"The shortlist should have 6 molecules, not {len(shortlist)}"

# %% [markdown]
# In our run, all six are open chains with many `ketone` and `branch` tokens, and none has a ring, fluorine or chlorine. A fingerprint distance measures local patterns, and a chemist may see a single family where it counts many discoveries. Always look at the samples.
#
# Our reward also ignores stability: an N–N, N–O or O–O single bond often breaks easily. A search optimises the reward that you wrote, including its omissions.
#
# `gfl.top_k` makes such a shortlist for any environment: see [Strings, sets and graphs](../docs/families.md).

# %% [markdown] slideshow={"slide_type": "slide"}
# ## What to remember
#
# - If several strings give one object, its probability is multiplied by their number.
# - The mean importance weight $R/p$ estimates $Z$. A low ESS shows an inaccurate sampler; a high one proves nothing about unsampled regions.
# - A learned policy can search well before it has converged, with a GFlowNet's loss or with an entropy bonus.
# - Count *diverse* discoveries, at equal reward calls, against tuned baselines. Report several seeds and several minimum distances.

# %% [markdown]
# ## Quiz

# %% tags=["folded", "quiz"]
# Quiz: run this cell, and select an option to see the reason for it.
viz.show_quiz(
    viz.Question(
        "Molecules A and B have equal rewards. Six strings decode to A, and two to B. How often "
        "does a perfectly trained GFlowNet over strings sample A, relative to B?",
        correct={"Three times as often": "All eight strings are equally probable, and six give A."},
        incorrect={
            "Equally often": "That holds for each string. A molecule sums over all its strings.",
            "One third as often": "A molecule's reward is not divided among its strings. Each "
            "string gets all of it.",
        },
    ),
    viz.Question(
        "A sampler has an ESS of 990 from 1,000 samples. What can you conclude?",
        correct={
            "Among these samples, p is nearly proportional to R": "The weights R/p are nearly "
            "equal. They say nothing about regions that were not sampled."
        },
        incorrect={
            "The sampler has found nearly all the modes of R": "A sampler that is exact within one "
            "mode, and misses all others, also has equal weights.",
            "Nearly all these samples are different molecules": "The ESS measures the weights. "
            "One state sampled 1,000 times has an ESS of 1,000.",
        },
    ),
    viz.Question(
        "A search finds 500 distinct good molecules, but only 60 that are more than 0.6 apart. "
        "What does this show?",
        correct={
            "Most are similar to an earlier one": "The other 440 each lie within 0.6 of a "
            "molecule that was already counted."
        },
        incorrect={
            "Most are other strings for one molecule": "Strings for the same molecule were "
            "already merged in the count of 500.",
            "Most have too low a reward": "All 500 are good. The distance compares structures, "
            "not rewards.",
        },
    ),
)

# %% [markdown]
# ## Homework

# %% [markdown]
# **Problem 1.** On the small problem, change the log-reward so that a perfect sampler of strings samples *molecules* in proportion to $R$. Use the arrays of section 2. Why can you not do this on the large problem?

# %% tags=["homework"]
# corrected_log_rewards = ...  # [string]
# corrected, _ = compute_molecule_probabilities(corrected_log_rewards, temperature=1)
# _, intended = compute_molecule_probabilities(small_env.log_rewards, temperature=1)
# print(f"L1 error over molecules: {np.abs(corrected - intended).sum():.3f}")

# %% [markdown]
# **Problem 2.** After training, the GFlowNet proposes molecules without calling the reward. Take the 600 `trained_samples` of section 3. How many distinct good molecules do they contain? How many of those did not occur during training? Compare with 600 random strings.

# %% tags=["homework"]
# sampled_molecules = ...
# new_molecules = ...
# random_strings = map(tuple, rng.choice(list(TOKENS), (600, LENGTH)).tolist())
# random_molecules = find_good_molecules(random_strings)
# print(f"{len(sampled_molecules)} good, {len(new_molecules)} new. Random: {len(random_molecules)}")

# %% [markdown]
# **Problem 3.** `molecule.GetSubstructMatches(WEAK_BOND)` lists the N–N, N–O and O–O single bonds. Subtract 0.5 from the log-reward for each, and train again. How many such bonds do the samples of each GFlowNet have?

# %% tags=["homework"]
# WEAK_BOND = Chem.MolFromSmarts("[#7,#8]-[#7,#8]")
#
#
# def count_weak_bonds(string):
#     return ...
#
#
# penalized_env = gfl.Sequences(
#     list(TOKENS), LENGTH, log_reward=lambda string: ..., positional=False
# )
# penalized_agent = gfl.GFNAgent(penalized_env, temperature=0.1, hidden=(32, 32), seed=SEED)
# penalized_agent.train(REWARD_CALLS // BATCH_SIZE, lr=0.02, **TRAIN_SETTINGS)
# for strings in (trained_samples.terminals, penalized_agent.sample(600).terminals):
#     print(np.mean([count_weak_bonds(string) for string in strings]))

# %% [markdown]
# ## Papers
#
# - Bengio et al. 2021, [arXiv:2106.04399](https://arxiv.org/abs/2106.04399): GFlowNets for molecules built from fragments, evaluated by the number of modes.
# - Krenn et al. 2020, [arXiv:1905.13741](https://arxiv.org/abs/1905.13741): SELFIES.
# - Jain et al. 2022, [arXiv:2203.04115](https://arxiv.org/abs/2203.04115): good and diverse biological sequences, where each reward call is expensive.

# %%
ex.progress()

# %% [markdown]
# Next: [12 · What if the states are real numbers?](12_continuous.ipynb)
