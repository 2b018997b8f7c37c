import pandas as pd
import pytest


@pytest.fixture
def shop_log():
    """Three sessions. Two end in "paid", and the last is truncated in "cart"."""
    rows = [
        ("a", 0, "home", "search"),
        ("a", 1, "item", "add"),
        ("a", 2, "cart", "pay"),
        ("a", 3, "paid", None),
        ("b", 0, "home", "search"),
        ("b", 1, "home", "search"),
        ("b", 2, "item", "back"),
        ("b", 3, "home", "search"),
        ("b", 4, "item", "add"),
        ("b", 5, "cart", "pay"),
        ("b", 6, "paid", None),
        ("c", 0, "item", "add"),
        ("c", 1, "cart", "pay"),
    ]
    frame = pd.DataFrame(rows, columns=["session", "time", "page", "click"])
    return frame.assign(ended=frame["session"] != "c")


@pytest.fixture
def shop_options():
    return {
        "episode": "session",
        "state": "page",
        "action": "click",
        "time": "time",
        "terminated": "ended",
    }
