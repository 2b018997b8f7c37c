import numpy as np
import pandas as pd
import pytest

from gflowlab import irl

UNIT_SQUARE = [(0, 1), (0, 1)]


def test_tiles_match_known_values():
    tile_bases = irl.tiles(UNIT_SQUARE, (2, 3))
    features = tile_bases([(0, 0), (0.2, 0.9), (0.5, 0.5), (1, 1), (1.5, 0.5)])
    assert (features == -np.vstack([np.eye(6)[[0, 2, 4, 5]], np.zeros(6)])).all()
    assert tile_bases[2]((0.2, 0.9)) == -1
    assert tile_bases[2].bounds == (-1, 0)
    assert irl.tiles((0, 1), 2, dims=1)(pd.DataFrame({"a": [0], "b": [1]})).tolist() == [[0, -1]]


def test_indicators_are_one_hot():
    assert (irl.indicators(49)(np.arange(49)) == np.eye(49)).all()


def test_gaussians_match_known_values():
    assert irl.gaussians((0, 4), 3)([2.0])[0] == pytest.approx(np.exp([-0.5, 0, -0.5]))
    assert irl.gaussians((0, 4), 3, width=0.5)[0](2.0) == pytest.approx(np.exp(-2))
    assert irl.gaussians(UNIT_SQUARE, 2)[1]((1, 0)) == pytest.approx(np.exp(-1))
    assert irl.gaussians((0, 4), 1)[0](2) == 1


@pytest.mark.parametrize("make_bases", [irl.tiles, irl.gaussians])
@pytest.mark.parametrize("counts", [(4,), (3, 2), (2, 1, 3)])
def test_chunked_sums_match_elementwise_evaluation(make_bases, counts, monkeypatch):
    monkeypatch.setattr(irl.rewards, "MAX_CHUNK_ENTRIES", 40)
    rng = np.random.default_rng(0)
    grid_bases = make_bases([(0, 1)] * len(counts), counts, height=-2)
    states = rng.random((25, 3))
    state_weights = rng.random(25)
    weights = rng.normal(size=len(grid_bases))
    expected = np.array([[basis(state) for basis in grid_bases] for state in states])
    for bases in (grid_bases, irl.Bases(list(grid_bases))):
        assert bases(states) == pytest.approx(expected)
        assert bases.sum_features(states, state_weights) == pytest.approx(state_weights @ expected)
        assert bases.combine(weights).at(states) == pytest.approx(expected @ weights)


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: irl.tiles((1, 0), 2), "low < high"),
        (lambda: irl.tiles(UNIT_SQUARE, 0), "counts=0"),
        (lambda: irl.tiles(UNIT_SQUARE, (2, 2, 2)), "each of 2 ranges"),
        (lambda: irl.tiles(UNIT_SQUARE, 10**6), "10,000 at most"),
        (lambda: irl.tiles(UNIT_SQUARE, 2, dims=0), "dims=0"),
        (lambda: irl.tiles(UNIT_SQUARE, 2)([[0.5]]), "coordinates"),
        (lambda: irl.gaussians(UNIT_SQUARE, 2, width=0), "width=0"),
    ],
)
def test_basis_functions_reject_invalid_arguments(invalid_call, message):
    with pytest.raises(ValueError, match=message):
        invalid_call()
