"""Counts each test once, under what it showed about wakeloop."""

from collections import Counter
from enum import Enum


class Verdict(Enum):
    """When a test's phases or subtests differ, the one that comes later here stands."""

    ON_OUR_LOOP = "passed on our loop"
    ON_OUR_TYPES = "passed on our task or future alone"
    NO_LOOP = "passed with no loop"
    SKIPPED = "skipped by the suite"
    EXPECTED_BY_SUITE = "failed as the suite expects"
    KNOWN_DIFFERENCE = "failed as a known difference"
    LEFT_OUT = "left out"
    ON_ANOTHER_LOOP = "ran on another loop"
    FAILED = "failed"


class Tally:
    def __init__(self) -> None:
        self.verdicts: dict[str, Verdict] = {}

    def record(self, test: str, verdict: Verdict) -> None:
        earlier = self.verdicts.get(test, verdict)
        self.verdicts[test] = max(earlier, verdict, key=list(Verdict).index)

    def __str__(self) -> str:
        counts = Counter(self.verdicts.values())
        parts = [f"{counts[verdict]} {verdict.value}" for verdict in Verdict if counts[verdict]]
        return ", ".join(parts) or "no tests"
