"""Great Expectations: the suites that judge a delivery's files, the delivery, and the data set before a retrain."""

import json
import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import great_expectations as gx
import great_expectations.expectations as gxe
import pandas as pd
from great_expectations.data_context.types.base import ProgressBarsConfig

from tasks.datasets.report import ExpectationResult
from tasks.domain.readings import Limit, Reading
from tasks.domain.samples import SPLITS, Sample
from tasks.family import Family

logging.getLogger("great_expectations").setLevel(logging.CRITICAL)

FAULT_KINDS = ("decodable", "labelled", "readable labels", "known labels", "consistent labels")
PHOTO_LIMITS = (
    Limit("size", "shorter_side", "its shorter side has {value:g} pixels; it needs {low:g}", low=16),
    Limit("shape", "elongation", "it is {value:.0f} times as long as it is wide; the limit is {high:g}", high=12),
    Limit("exposure", "brightness", "it is nearly all black or white (mean grey {value:.0f} of 255)", low=3, high=250),
    Limit("contrast", "contrast", "it is blank (its grey values deviate by {value:.1f})", low=2),
    Limit("sharpness", "sharpness", "it is blurred (sharpness {value:.3f}; it needs {low:g})", low=0.05),
)


@dataclass(frozen=True)
class DeliveryResults:
    outcomes: list[ExpectationResult]
    faults: list[dict[str, str]]
    """For each reading, why it is quarantined, by the name of the expectation."""

    @property
    def reasons(self) -> list[list[str]]:
        return [list(faults.values()) for faults in self.faults]


def _validate(frame: pd.DataFrame, expectations: Mapping[str, Any]) -> dict[str, Any]:
    """Each expectation's result, by our name for it."""
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    source = context.data_sources.add_pandas("linewarden").add_dataframe_asset("manifest")
    batch = source.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": frame})
    for name, expectation in expectations.items():
        expectation.meta = {"name": name}
    suite = gx.ExpectationSuite("linewarden", list(expectations.values()))
    shape = {"result_format": "COMPLETE", "return_unexpected_index_query": True, "partial_unexpected_count": 0}
    found: list[Any] = batch.validate(suite, result_format=shape).results
    results = {r.expectation_config.meta["name"]: r for r in found}
    for name, result in results.items():
        # An expectation that raised has no result, and must not pass for one that found nothing.
        assert result.result, f"Great Expectations could not check {name}: {result.exception_info}"
    return {name: results[name] for name in expectations}


def _failing_rows(name: str, result: Any) -> list[int]:
    """Great Expectations cuts its lists of rows and values at 200. Only its query names every row that failed."""
    listed = re.search(r"\[.*\]", result.result.get("unexpected_index_query") or "")
    rows = json.loads(listed[0]) if listed else []
    assert len(rows) == result.result["unexpected_count"], f"Great Expectations did not name all that fail {name}."
    return rows


def _between(limit: Limit) -> Any:
    kind = gxe.ExpectColumnMeanToBeBetween if limit.overall else gxe.ExpectColumnValuesToBeBetween
    return kind(column=limit.measure, min_value=limit.low, max_value=limit.high)


def _reason(limit: Limit, value: float) -> str:
    return limit.reason.format(value=value, low=limit.low, high=limit.high)


def _measures(reading: Reading) -> Mapping[str, float]:
    sample = reading.sample
    if not sample.sha256:
        return {}
    short, long = sorted((sample.width, sample.height))
    exposure = {"brightness": sample.brightness, "contrast": sample.contrast, "sharpness": sample.sharpness}
    return {"shorter_side": short, "elongation": long / short, **exposure, **reading.measures}


def validate_delivery(family: Family, readings: Sequence[Reading], most_quarantined: float) -> DeliveryResults:
    limits = (*PHOTO_LIMITS, *family.limits)
    kinds = list(dict.fromkeys([*FAULT_KINDS, *(kind for reading in readings for kind in reading.faults)]))
    frame = pd.DataFrame(map(_measures, readings), columns=sorted({limit.measure for limit in limits}), dtype=float)
    for kind in kinds:
        frame[kind] = pd.Series([reading.faults.get(kind) for reading in readings], dtype=object)
    of_files = {limit.name: limit for limit in limits if not limit.overall}
    suite = {kind: gxe.ExpectColumnValuesToBeNull(column=kind) for kind in kinds}
    outcomes = []
    faults = [dict[str, str]() for _ in readings]
    for name, result in _validate(frame, suite | {name: _between(limit) for name, limit in of_files.items()}).items():
        limit = of_files.get(name)
        failed = frame[limit.measure if limit else name].iloc[_failing_rows(name, result)]
        for index, value in failed.items():
            faults[index][name] = _reason(limit, value) if limit else value
        outcomes.append(ExpectationResult(name=name, passed=result.success, failures=len(failed)))

    frame["quarantined"] = [float(bool(found)) for found in faults]
    too_many = "{value:.0%} of its photos were quarantined; the limit, intake.most_quarantined, is {high:.0%}"
    overall = [Limit("few bad files", "quarantined", too_many, high=most_quarantined, overall=True)]
    overall += [limit for limit in limits if limit.overall and frame[limit.measure].notna().any()]
    results = _validate(frame, {limit.name: _between(limit) for limit in overall})
    for limit in overall:
        passed = results[limit.name].success
        value = results[limit.name].result["observed_value"]
        outcomes.append(
            ExpectationResult(name=limit.name, passed=passed, refusal="" if passed else _reason(limit, value))
        )
    return DeliveryResults(outcomes, faults)


def validate_data_set(family: Family, samples: Sequence[Sample]) -> list[ExpectationResult]:
    """Enough of each class in each split, and no photo or group in two splits."""
    used = [sample for sample in samples if sample.split in SPLITS and sample.in_use]
    counts = Counter((sample.split, label) for sample in used for label in family.labels(sample))
    classes = family.classes(used) or ["labelled"]
    rows = [
        {"what": f"{label} in {split}", "short": family.least[split] - counts[split, label]}
        for split in SPLITS
        for label in classes
    ]
    places = {(f"photo {sha[:12]}", sample.split) for sample in used for sha in sample.files}
    places |= {(f"group {sample.group}", sample.split) for sample in used}
    enough = _validate(pd.DataFrame(rows), {"": gxe.ExpectColumnValuesToBeBetween(column="short", max_value=0)})[""]
    things = pd.DataFrame({"thing": sorted(thing for thing, _ in places)}, dtype=object)
    apart = _validate(things, {"": gxe.ExpectColumnValuesToBeUnique(column="thing")})[""]
    needs = ", ".join(f"{row['short']} more {row['what']}" for row in rows if row["short"] > 0)  # type: ignore[operator]
    shared = ", ".join(sorted(set(apart.result["unexpected_list"]))[:5])
    return [
        ExpectationResult(name="enough of each class", passed=enough.success, refusal=needs and f"it needs {needs}"),
        ExpectationResult(name="splits apart", passed=apart.success, refusal=shared and f"two splits share {shared}"),
    ]
