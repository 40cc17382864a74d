"""What follows from a suite's result: which files are quarantined, and whether a delivery or a retrain is refused."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from tasks.datasets.expectations.project import Evidence
from tasks.datasets.expectations.running import Outcome, run_suite
from tasks.datasets.expectations.tables import PATH, class_counts, dataset_table, delivery_table
from tasks.datasets.report import ExpectationResult
from tasks.domain.readings import Limit, Reading
from tasks.domain.samples import Sample
from tasks.family import Family
from tasks.settings.suites import FEWEST, Suite, limits_of

READING_FAULTS = ("decodable", "labelled", "readable labels", "known labels", "consistent labels")
"""A file with one of these cannot be used at all, so no suite can waive them."""
EXAMPLES = 3


@dataclass(frozen=True)
class DeliveryResults:
    """What a suite made of a delivery."""

    outcomes: list[ExpectationResult]
    faults: list[dict[str, str]]
    """For each reading, why it is quarantined, by the name of the expectation."""
    notes: list[str]
    evidence: Evidence | None
    """None if no photo could be decoded."""

    @property
    def reasons(self) -> list[list[str]]:
        return [list(faults.values()) for faults in self.faults]


def _shown(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "empty"
    return f"{value:.4g}" if isinstance(value, float) else repr(value) if isinstance(value, str) else str(value)[:200]


def _shipped_reason(outcome: Outcome, limits: Mapping[str, Limit], value: Any) -> str | None:
    """Return a shipped limit's own words, with the suite's bounds, where they still fit."""
    limit = limits.get(outcome.name)
    low, high = outcome.kwargs.get("min_value"), outcome.kwargs.get("max_value")
    if (
        not limit
        or outcome.columns != [limit.measure]
        or (low is None, high is None) != (limit.low is None, limit.high is None)
    ):
        return None
    is_stricter = (low, high) != (limit.low, limit.high)
    if is_stricter and "{low" not in limit.reason and "{high" not in limit.reason:
        return None
    return limit.reason.format(value=value, low=low, high=high) if pd.notna(value) else None


def _bounds(outcome: Outcome) -> str:
    words = {"min_value": "at least", "max_value": "at most"}
    bounds = [f"{word} {_shown(outcome.kwargs[key])}" for key, word in words.items() if key in outcome.kwargs]
    return f" ({' and '.join(bounds)})" if bounds and "_value=" not in outcome.name else ""


def _row_reason(outcome: Outcome, limits: Mapping[str, Limit], values: Sequence[Any]) -> str:
    found = " and ".join(f"its {name} is {_shown(value)}" for name, value in zip(outcome.columns, values, strict=True))
    return _shipped_reason(outcome, limits, values[0]) or f"it fails {outcome.name}{_bounds(outcome)}: {found}"


def _table_reason(outcome: Outcome, table: pd.DataFrame) -> str:
    if outcome.rows:
        examples = ", ".join(table[PATH][outcome.rows[:EXAMPLES]])
        return f"{len(outcome.rows)} photos fail {outcome.name}, such as {examples}"
    observed = "" if outcome.observed is None else f": it has {_shown(outcome.observed)}"
    return f"it fails {outcome.name}{_bounds(outcome)}{observed}"


def _few_bad_files(faults: Sequence[Mapping[str, str]], most: float) -> ExpectationResult:
    share = sum(map(bool, faults)) / max(len(faults), 1)
    refusal = f"{share:.0%} of its photos were quarantined; the limit, intake.most_quarantined, is {most:.0%}"
    return ExpectationResult(name="few bad files", passed=share <= most, refusal="" if share <= most else refusal)


def validate_delivery(
    family: Family, readings: Sequence[Reading], suite: Suite, most_quarantined: float
) -> DeliveryResults:
    """Check the photos that decoded against a suite. One that cannot be checked raises SuiteError."""
    faults = [dict(reading.faults) for reading in readings]
    unread = dict.fromkeys(READING_FAULTS, 0) | Counter(kind for found in faults for kind in found)
    results = [ExpectationResult(name=kind, passed=not count, failures=count) for kind, count in unread.items()]
    decoded = [index for index, reading in enumerate(readings) if reading.sample.sha256]
    table = delivery_table(family, [readings[index] for index in decoded])
    outcomes, evidence = run_suite(suite, table) if decoded else ([], None)
    limits = limits_of(family)
    notes = []
    for outcome in outcomes:
        # A family's own measure is missing only where its photos are quarantined for another reason.
        unmeasured = outcome.name in limits and bool(outcome.columns) and not table[outcome.columns].count().any()
        result = ExpectationResult(name=outcome.name, passed=outcome.passed or unmeasured)
        results.append(result)
        if result.passed:
            continue
        if not outcome.binding:
            notes.append(f"Only a warning: {_table_reason(outcome, table)}.")
        elif outcome.rows:
            result.failures = len(outcome.rows)
            for row, *values in table.loc[outcome.rows, outcome.columns].itertuples():
                faults[decoded[row]].setdefault(outcome.name, _row_reason(outcome, limits, values))
        else:
            result.refusal = _shipped_reason(outcome, limits, outcome.observed) or _table_reason(outcome, table)
    return DeliveryResults([*results, _few_bad_files(faults, most_quarantined)], faults, notes, evidence)


def validate_data_set(family: Family, samples: Sequence[Sample], suite: Suite) -> tuple[list[str], list[str], Evidence]:
    """Check the samples in use against a suite. Return why they cannot train, the warnings, and the evidence."""
    table = dataset_table(family, samples)
    outcomes, evidence = run_suite(suite, table)
    counts = class_counts(family, samples)

    def needs(split: str, least: float) -> str:
        short = (
            f"{least - count:g} more {label} in {split}" for label, count in counts[split].items() if count < least
        )
        return f"it needs {', '.join(short)}"

    def reason(outcome: Outcome) -> str:
        split = "".join(outcome.columns).removeprefix(FEWEST)
        least = outcome.kwargs.get("min_value", 0)
        return (
            needs(split, least)
            if min(counts.get(split, {}).values(), default=least) < least
            else _table_reason(outcome, table)
        )

    failed = [outcome for outcome in outcomes if not outcome.passed]
    refusals = [reason(outcome) for outcome in failed if outcome.binding]
    # Whatever the suite allows, a class that a split lacks can be neither learnt nor scored.
    refusals = refusals or [needs(split, 1) for split in counts if not all(counts[split].values())]
    return refusals, [reason(outcome) for outcome in failed if not outcome.binding], evidence
