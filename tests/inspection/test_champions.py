"""An inspection runs whatever champions there are, and knows none of them by name."""

import pytest

from tasks.core.errors import UsageError
from tasks.families import family_named
from tasks.inspection.champions import running_order
from tests.inspection.findings import sheet


def test_a_plug_in_takes_part(contested, delivery, out, monkeypatch):
    assert contested("inspect", delivery, "--out", out)["counts"]["tiny"] == {
        "finding": 0,
        "clear": 40,
        "not assessed": 0,
    }
    # It cannot report a fault, so no photo counts as clear for the line.
    assert "no model could assess 40" in (out / "report.html").read_text()

    monkeypatch.setattr("tiny.family.Tiny.is_finding", lambda _, record: record["red"])
    contested("inspect", delivery, "--out", out.with_name("second"))
    rows = [row for row in sheet(out.with_name("second") / "findings.csv") if row["family"] == "tiny"]
    assert {(row["path"].split("/")[0], row["outcome"]) for row in rows} == {("red", "finding"), ("blue", "clear")}
    assert "Faults on 20 of 40 photos" in (out.with_name("second") / "report.html").read_text()


def test_a_family_runs_after_those_that_it_needs(monkeypatch):
    monkeypatch.setattr(family_named("tiny"), "needs", ("tower",))
    names = ["tiny", "tower", "raindrop", "insulator"]
    assert running_order(names) == ["raindrop", "insulator", "tower", "tiny"]
    monkeypatch.setattr(family_named("raindrop"), "needs", ("tiny",))
    with pytest.raises(UsageError, match="need each other's results"):
        running_order(names)
