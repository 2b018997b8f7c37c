import pytest

import gflowlab as gfl
from gflowlab import irl, viz

IMPORT_SOURCE = "import functools, numpy as np\nfrom gflowlab import viz\n"


@pytest.mark.parametrize(
    ("earlier_cell", "expression", "later_cell"),
    [
        ("k = 1", "k", "k = 2"),
        ("k = 1", "k", "del k"),
        ("k = 1", "sum(k for _ in 'a')", "k = 2"),
        ("k = 1\ndef f(): return k", "f()", "k = 2"),
        ("def f(): return 1", "f()", "def f(): return 2"),
        ("k = 1\ndef f(n): return f(n - 1) if n else k", "f(3)", "k = 2"),
        ("k = 1\nfs = {'a': [lambda: k]}", "fs['a'][0]()", "k = 2"),
        ("k = 1\ndef f(g=lambda: k): return g()", "f()", "k = 2"),
        ("k = 1\nf = (lambda g: lambda: g())(lambda: k)", "f()", "k = 2"),
        ("k = 1\nf = functools.partial(lambda a: a * k, 1)", "f()", "k = 2"),
        ("k = 1\n@functools.cache\ndef f(n): return k", "f(n)", "k = 2"),
        ("k = 1\n@np.errstate(all='ignore')\ndef f(): return k", "f()", "k = 2"),
        ("a = np.ones(2)", "a[0]", "a[0] = 2"),
        ("a = [0]", "len(a)", "a.append(0)"),
        ("a = {0}", "len(a)", "a.add(1)"),
        ("a = [0]\nb = a\na.append(a)", "a is b is a[1]", "b = []"),
    ],
)
def test_later_cell_does_not_affect_panel(earlier_cell, expression, later_cell):
    namespace = {}
    exec(IMPORT_SOURCE + earlier_cell, namespace)
    exec(f"@viz.panel(n=viz.slider('n', 0, 1))\ndef panel(ax, n): return {expression}", namespace)
    exec(later_cell, namespace)
    assert namespace["panel"].set(n=1) == 1


def test_function_options_of_choice_are_copied():
    namespace = {}
    exec(IMPORT_SOURCE + "k = 1\nfunctions = {'a': lambda: 0, 'b': lambda: k}", namespace)
    exec("@viz.panel(f=viz.choice('f', functions))\ndef panel(ax, f): return f()", namespace)
    exec("k = 2", namespace)
    assert namespace["panel"].set(f=namespace["functions"]["b"]) == 1


def test_panel_does_not_mutate_notebook_variables():
    items = []
    viz.panel()(lambda ax: items.append(1))
    assert items == []


@pytest.mark.parametrize("use_subclass", [False, True])
def test_later_training_and_data_collection_do_not_affect_panel(use_subclass):
    def get_class(base_class):
        return type("Subclass", (base_class,), {}) if use_subclass else base_class

    agent = get_class(gfl.GFNAgent)(gfl.HyperGrid(), seed=0)
    dataset = get_class(gfl.Dataset)(agent.env, [(0, 0)])
    reward_space = get_class(irl.RewardFnSpace)([irl.Reward(lambda state: 0.0, (0, 1))] * 2)
    count_panel = viz.panel()(lambda ax: (agent.step, len(dataset), len(reward_space.margins)))
    distribution_panel = viz.panel()(lambda ax: agent.distribution().tolist())
    initial_distribution = distribution_panel.result

    agent.train(steps=5, progress=False, anneal=False)
    dataset.add([(1, 1)])
    reward_space.refine([[1, 0]], [[0, 1]])
    assert (agent.step, len(dataset), len(reward_space.margins)) == (5, 2, 1)
    assert count_panel.set() == (0, 1, 0)
    assert distribution_panel.set() == initial_distribution != agent.distribution().tolist()
