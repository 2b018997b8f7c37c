"""Tests of `generate_mutants`."""

import numpy as np

from gflowlab.exercises.diagnosis.mutants import generate_mutants


def sum_columns(matrix, scale):
    return np.sum(matrix * scale, axis=0)


def list_changes(fn):
    return {(mutant.original, mutant.replacement) for mutant in generate_mutants(fn)}


def test_mutation_leaves_original_function_unchanged():
    expected_change = ("np.sum(matrix * scale, axis=0)", "np.mean(matrix * scale, axis=0)")
    assert {expected_change} < list_changes(sum_columns)
    assert globals()["sum_columns"](np.ones((1, 2)), 3).tolist() == [3, 3]


def test_mutant_formats_subscript_without_parentheses():
    def add_axis(x):
        return x[None, :]

    assert ("None, :", ":, None") in list_changes(add_axis)
