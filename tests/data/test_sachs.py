import pytest

import gflowlab as gfl


def test_load_sachs_returns_all_cells_with_positive_levels():
    frame = gfl.load_sachs()
    assert frame.shape == (7466, 11)
    assert frame.loc[0, ["raf", "jnk"]].tolist() == [26.4, 40.0]
    assert (frame > 0).all(axis=None)


def test_observational_only_returns_first_853_rows():
    assert gfl.load_sachs(observational_only=True).equals(gfl.load_sachs().head(853))


def test_load_sachs_rejects_non_boolean_flag():
    with pytest.raises((TypeError, ValueError), match="observational_only='no'"):
        gfl.load_sachs(observational_only="no")
