"""The Great Expectations suites of a model: those that are shipped, and a workspace's own under `gx/expectations/`.

They are plain JSON, so this needs no import of Great Expectations.
"""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tasks.core.documents import DocumentError, read_json
from tasks.core.errors import SuiteError
from tasks.core.workspace import SUITES
from tasks.domain.readings import Limit
from tasks.domain.samples import SPLITS
from tasks.family import Family
from tasks.settings.models import Model

PHOTO_LIMITS = (
    Limit("size", "shorter_side", "its shorter side has {value:g} pixels; it needs {low:g}", low=16),
    Limit("shape", "elongation", "it is {value:.0f} times as long as it is wide; the limit is {high:g}", high=12),
    Limit("exposure", "brightness", "it is nearly all black or white (mean grey {value:.0f} of 255)", low=3, high=250),
    Limit("contrast", "contrast", "it is blank (its grey values deviate by {value:.1f})", low=2),
    Limit("sharpness", "sharpness", "it is blurred (sharpness {value:.3f}; it needs {low:g})", low=0.05),
)
EACH_BETWEEN = "expect_column_values_to_be_between"
MEAN_BETWEEN = "expect_column_mean_to_be_between"
FEWEST = "fewest_in_"
"""With a split's name, the column that counts its rarest class."""


@dataclass(frozen=True)
class Suite:
    """A suite as its file has it."""

    name: str
    content: Any

    @property
    def path(self) -> str:
        """Where it lies in a workspace."""
        return f"{SUITES}/{self.name}.json"


def limits_of(family: Family) -> dict[str, Limit]:
    """Return the limits that a family's photos are shipped with, by name."""
    return {limit.name: limit for limit in (*PHOTO_LIMITS, *family.limits)}


def _expectation(name: str, kind: str, column: str, low: float | None, high: float | None) -> dict[str, Any]:
    bounds = {key: value for key, value in (("min_value", low), ("max_value", high)) if value is not None}
    return {"type": kind, "kwargs": {"column": column, **bounds}, "meta": {"name": name}}


def _suite(name: str, notes: str, expectations: Sequence[dict[str, Any]]) -> Suite:
    """Great Expectations saves a change only to what has an id."""

    def identified(content: dict[str, Any], key: str) -> dict[str, Any]:
        return content | {"id": str(uuid.uuid5(uuid.NAMESPACE_OID, f"linewarden {name} {key}"))}

    listed = [identified(expectation, expectation["meta"]["name"]) for expectation in expectations]
    return Suite(name, identified({"name": name, "notes": notes, "expectations": listed, "meta": {}}, ""))


def delivery_suite(model: Model) -> Suite:
    """Return the shipped suite for a model's deliveries."""
    expectations = [
        _expectation(name, MEAN_BETWEEN if limit.overall else EACH_BETWEEN, limit.measure, limit.low, limit.high)
        for name, limit in limits_of(model.family).items()
    ]
    notes = (
        "Checks each delivery, with a row for each photo or pair. A row that fails an expectation is quarantined. "
        "An expectation on a whole column or the table refuses the delivery."
    )
    return _suite(model.name, notes, expectations)


def dataset_suite(model: Model) -> Suite:
    """Return the shipped suite for a model's whole data set."""
    least = model.family.least
    enough = [
        _expectation(f"enough of each class in {split}", "expect_column_min_to_be_between", FEWEST + split, count, None)
        for split, count in ((split, least[split]) for split in SPLITS)
    ]
    apart = [
        _expectation(f"each {thing} in one split", EACH_BETWEEN, f"splits_of_{thing}", None, 1)
        for thing in ("photo", "group")
    ]
    notes = (
        "Checks the data set before a retrain, with a row for each photo or pair in use. A failure stops the retrain."
    )
    return _suite(f"{model.name}_dataset", notes, [*enough, *apart])


def shipped_suites(model: Model) -> list[Suite]:
    """Return both of a model's shipped suites."""
    return [delivery_suite(model), dataset_suite(model)]


def in_force(root: Path | None, shipped: Suite) -> Suite:
    """Return a workspace's own version of a suite. Without a `root` or such a file, that is the shipped one.

    A file that is not JSON raises SuiteError.
    """
    if not root or not (root / shipped.path).exists():
        return shipped
    try:
        return Suite(shipped.name, read_json(root / shipped.path))
    except DocumentError as error:
        raise SuiteError(f"{shipped.path}: {error}") from error


def rules_of(content: Any) -> object:
    """Return what a suite demands, without the ids, notes and defaults that change when Great Expectations saves it."""
    try:
        rules = [(one["type"], one["kwargs"], one.get("severity", "critical")) for one in content["expectations"]]
        return rules, content.get("suite_parameters") or {}
    except KeyError, TypeError, AttributeError:
        return content
