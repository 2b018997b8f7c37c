import math
from collections import Counter

import numpy as np

from tools.lessons.example_answers import expect_failure, expect_pass


@expect_pass("modes_hit")
def count_distinct_labels(labels, terminals):
    return len({labels[tuple(x)] for x in terminals} - {-1})


@expect_failure("modes_hit", "This works in two dimensions only. labels[tuple(terminals.T)]")
def hard_code_two_dimensions(labels, terminals):
    sampled_labels = labels[terminals[:, 0], terminals[:, 1]]
    return len(np.unique(sampled_labels[sampled_labels >= 0]))


@expect_failure("modes_hit", "As an index, the label -1 marks the last mode. Drop the -1s first.")
def index_with_background_label(labels, terminals):
    is_found = np.zeros(labels.max() + 1, dtype=bool)
    is_found[labels[tuple(terminals.T)]] = True
    return int(is_found.sum())


@expect_pass("sampled_l1")
def count_states_with_counter(target, terminals):
    counts = Counter(map(tuple, terminals.tolist()))
    return sum(abs(counts[x] / len(terminals) - p) for x, p in np.ndenumerate(target))


@expect_failure("sampled_l1", "Your function changes its argument `target`, which the lesson goes")
def subtract_from_argument_in_place(target, terminals):
    for x in terminals:
        target[tuple(x)] -= 1 / len(terminals)
    return np.abs(target).sum()


@expect_failure(
    "sampled_l1", "Your result lacks its final reduction: take the sum of all its entries"
)
def omit_final_sum(target, terminals):
    counts = np.zeros(target.shape)
    np.add.at(counts, tuple(terminals.T), 1)
    return np.abs(counts / len(terminals) - target)


@expect_pass("missing_share")
def use_expm1(learned_log_z, true_log_z):
    return -math.expm1(learned_log_z - true_log_z)


@expect_failure(
    "missing_share", "A learned log Z that is too high is not missing reward. Leave out"
)
def take_absolute_log_z_difference(learned_log_z, true_log_z):
    return 1 - np.exp(-abs(true_log_z - learned_log_z))
