"""Runs a suite on a table with Great Expectations. It writes no file, so `validate` changes nothing."""

import json
import logging
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

from tasks.core.errors import SuiteError, unknown
from tasks.datasets.expectations.project import Evidence
from tasks.datasets.expectations.tables import PATH
from tasks.settings.suites import Suite

logging.getLogger("great_expectations").setLevel(logging.CRITICAL)

COLUMN_KEYS = ("column", "column_A", "column_B")
PLACE = "linewarden_place"
RESULT_FORMAT = {"result_format": "COMPLETE", "return_unexpected_index_query": True, "partial_unexpected_count": 20}


@dataclass(frozen=True)
class Outcome:
    """How a table did on one expectation."""

    name: str
    kwargs: Mapping[str, Any]
    passed: bool
    binding: bool
    """Whether its severity is critical. A failure of any other is only reported."""
    rows: list[int] | None
    """The index of each row that fails it, or None if it is about the whole table."""
    observed: Any

    @property
    def columns(self) -> list[str]:
        return _columns(self.kwargs)


def _columns(kwargs: Mapping[str, Any]) -> list[str]:
    return [*(kwargs[key] for key in COLUMN_KEYS if key in kwargs), *(kwargs.get("column_list") or ())]


def _name(content: Mapping[str, Any]) -> str:
    """An expectation that has no name or description is spelt out."""
    arguments = {key: value for key, value in content["kwargs"].items() if key not in COLUMN_KEYS}
    words = [*_columns(content["kwargs"]), *(f"{key}={value!r}" for key, value in arguments.items())]
    given = (content.get("meta") or {}).get("name") or content.get("description")
    return str(given or f"{content['type']}({', '.join(words)})")


def _expectations(suite: Suite) -> list[Any]:
    """Great Expectations' own reader only logs some expectations that it cannot build, and leaves them out."""
    listed = suite.content.get("expectations") if isinstance(suite.content, dict) else None
    if not isinstance(listed, list):
        raise SuiteError(f"{suite.path} has no list `expectations`, so it is no suite. Delete it for the shipped one.")
    built = []
    for place, content in enumerate(listed):
        try:
            expectation = ExpectationConfiguration(**content | {"id": None}).to_domain_obj()
        except Exception as error:  # Each kind of expectation raises its own.
            cause = " ".join(str(error).split())
            raise SuiteError(f"{suite.path}: expectation {place + 1} is not valid: {cause}") from error
        expectation.meta = {**(expectation.meta or {}), PLACE: place}
        built.append(expectation)
    return built


def _failing_rows(result: Mapping[str, Any]) -> list[int] | None:
    """Great Expectations cuts its lists of rows and values at 200. Only its query names every row that failed."""
    if "unexpected_count" not in result:
        return None
    listed = re.search(r"\[.*\]", result.get("unexpected_index_query") or "")
    rows = json.loads(listed[0]) if listed else []
    return rows if len(rows) == result["unexpected_count"] else None


def _outcome(suite: Suite, content: Mapping[str, Any], found: Any, table: pd.DataFrame) -> Outcome:
    name = _name(content)
    failures = found.exception_info or {}
    for failure in [failures] if "raised_exception" in failures else failures.values():
        if failure["raised_exception"]:
            missing = [column for column in _columns(content["kwargs"]) if column not in table]
            cause = unknown("column", missing[0], table.columns) if missing else failure["exception_message"]
            raise SuiteError(f"{suite.path}: {name} could not be checked: {cause}")
    binding = found.expectation_config.severity.value == "critical"
    rows = _failing_rows(found.result)
    kwargs = found.expectation_config.kwargs
    return Outcome(name, kwargs, bool(found.success), binding, rows, found.result.get("observed_value"))


def _as_json(result: Any, table: pd.DataFrame) -> bytes:
    """Rows are named by their photos, since their numbers mean nothing later."""
    content = result.to_json_dict()
    for one in content["results"]:
        del one["expectation_config"]["meta"][PLACE]
        one["result"].pop("unexpected_index_query", None)
        for key in one["result"].keys() & {"unexpected_index_list", "partial_unexpected_index_list"}:
            one["result"][key] = table[PATH][one["result"][key]].tolist()
    return json.dumps(content).encode()


def run_suite(suite: Suite, table: pd.DataFrame) -> tuple[list[Outcome], Evidence]:
    """Return an outcome for each expectation, in the suite's order. One that cannot be checked raises SuiteError."""
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    source = context.data_sources.add_pandas("linewarden").add_dataframe_asset(suite.name)
    batch = source.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": table})
    expectations = _expectations(suite)
    parameters = suite.content.get("suite_parameters") or {}
    try:
        with warnings.catch_warnings(action="ignore"):
            whole = gx.ExpectationSuite(suite.name, expectations)
            result = batch.validate(whole, result_format=RESULT_FORMAT, expectation_parameters=parameters)
    except Exception as error:
        raise SuiteError(f"{suite.path} could not be checked: {error}") from error
    by_place = {found.expectation_config.meta[PLACE]: found for found in result.results}  # type: ignore[union-attr]
    if len(by_place) != len(expectations):
        raise SuiteError(f"{suite.path}: Great Expectations checked {len(by_place)} of {len(expectations)} of it.")
    listed = enumerate(suite.content["expectations"])
    outcomes = [_outcome(suite, content, by_place[place], table) for place, content in listed]
    return outcomes, Evidence(suite, _as_json(result, table), len(outcomes), sum(one.passed for one in outcomes))
