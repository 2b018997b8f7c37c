# Worked answers to the homework of lesson 11. Each runs in the lesson's namespace.
# ruff: noqa: E402, F821

# %% Problem 1
corrected_log_rewards = small_env.log_rewards - np.log(string_counts[molecule_indices])
corrected, _ = compute_molecule_probabilities(corrected_log_rewards, temperature=1)
_, intended = compute_molecule_probabilities(small_env.log_rewards, temperature=1)
print(f"L1 error over molecules: {np.abs(corrected - intended).sum():.3f}")
l1_error = np.abs(corrected - intended).sum()
assert l1_error < 1e-6, f"The L1 error over molecules should be 0, not {l1_error:.3f}"

# %% Problem 2
sampled_molecules = find_good_molecules(trained_samples.terminals)
new_molecules = set(sampled_molecules) - set(find_good_molecules(history.terminals))
random_strings = map(tuple, rng.choice(list(TOKENS), (600, LENGTH)).tolist())
random_molecules = find_good_molecules(random_strings)
print(f"{len(sampled_molecules)} good, {len(new_molecules)} new. Random: {len(random_molecules)}")
assert len(new_molecules) > 0.8 * len(sampled_molecules), (
    f"Over 80% should be new, not {len(new_molecules)} of {len(sampled_molecules)}"
)
assert len(random_molecules) < 15 < 50 < len(sampled_molecules), (
    f"Expected under 15 and over 50 molecules, "
    f"not {len(random_molecules)} and {len(sampled_molecules)}"
)

# %% Problem 3, slow
WEAK_BOND = Chem.MolFromSmarts("[#7,#8]-[#7,#8]")


def count_weak_bonds(string):
    return len(Chem.MolFromSmiles(decode_string(string)).GetSubstructMatches(WEAK_BOND))


penalized_env = gfl.Sequences(
    list(TOKENS),
    LENGTH,
    log_reward=lambda string: score_string(string) - 0.5 * count_weak_bonds(string),
    positional=False,
)
penalized_agent = gfl.GFNAgent(penalized_env, temperature=0.1, hidden=(32, 32), seed=SEED)
penalized_agent.train(REWARD_CALLS // BATCH_SIZE, lr=0.02, **TRAIN_SETTINGS)
mean_bond_counts = []
for strings in (trained_samples.terminals, penalized_agent.sample(600).terminals):
    print(np.mean([count_weak_bonds(string) for string in strings]))
    mean_bond_counts.append(np.mean([count_weak_bonds(string) for string in strings]))
assert mean_bond_counts[1] < mean_bond_counts[0] / 2, (
    f"The mean count of weak bonds should fall by over half: {mean_bond_counts}"
)
