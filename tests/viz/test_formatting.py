import pytest

from gflowlab.viz.formatting import format_count, format_number


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (-0.0, "0"),
        (0.012645, "0.0126"),
        (12345.6, "12,346"),
        (2.5e7, "2.5e7"),
        (1e100, "1e100"),
        (-3e-5, "-3e-5"),
        (1e-20, "1e-20"),
    ],
)
def test_format_number_rounds_to_significant_digits(value, expected):
    assert format_number(value) == expected


def test_format_count_pluralises_noun():
    assert [format_count(n, "state") for n in (0, 1, 2000)] == [
        "0 states",
        "1 state",
        "2,000 states",
    ]
