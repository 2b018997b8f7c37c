"""Identifiers that keep the random streams of one seed independent."""

from enum import IntEnum


class Stream(IntEnum):
    """The second entry of a NumPy seed sequence. Changing a value changes seeded results."""

    SAMPLE = 1
    SEEDED_SAMPLE = 2
    REPORT = 3
    PREFETCH = 4
    LOG_PROB = 5
    ARCHIVE_PRIORITY = 6
    ARCHIVE_REPLAY = 7
    FIT_EVALUATION = 8
    LOCAL_SEARCH = 9
    CONDITIONAL_TRAINING = 10
    CONDITIONAL_POOL = 11
    RANDOM_SEARCH = 12
