"""An inspection runs whatever champions there are, and knows none of them by name."""

import pytest

from tasks.core.errors import UsageError
from tasks.domain.findings import Detection
from tasks.families import family_named
from tasks.inspection.champions import running_order, with_cleaned
from tasks.inspection.results import Assessment
from tests.drawing import write
from tests.inspection.findings import sheet


def test_a_plug_in_takes_part(contested, delivery, out, tmp_path, monkeypatch):
    for name in ("red", "blue"):
        write(tmp_path / f"flight/{name}.png", (delivery / name / "0.png").read_bytes())
    counts = contested("inspect", tmp_path / "flight", "--out", out)["counts"]
    assert counts["tiny"] == {"finding": 0, "clear": 2, "not assessed": 0}
    # It cannot report a fault, so no photo counts as clear for the line.
    assert "no model could assess 2" in (out / "report.html").read_text()

    monkeypatch.setattr("tiny.family.Tiny.is_finding", lambda _, record: record["red"])
    contested("inspect", tmp_path / "flight", "--out", tmp_path / "second")
    rows = [row for row in sheet(tmp_path / "second/findings.csv") if row["family"] == "tiny"]
    assert [(row["path"], row["outcome"]) for row in rows] == [("blue.png", "clear"), ("red.png", "finding")]
    assert "Faults on 1 of 2 photos" in (tmp_path / "second/report.html").read_text()


def test_a_family_runs_after_those_that_it_needs(monkeypatch):
    monkeypatch.setattr(family_named("tiny"), "needs", ("tower",))
    names = ["tiny", "tower", "raindrop", "insulator"]
    assert running_order(names) == ["raindrop", "insulator", "tower", "tiny"]
    monkeypatch.setattr(family_named("raindrop"), "needs", ("tiny",))
    with pytest.raises(UsageError, match="need each other's results"):
        running_order(names)


def seen(*boxes, why=""):
    found = [Detection("defect", 0.9, box, fault=True) for box in boxes]
    return Assessment(outcome="not assessed" if why else "finding" if found else "clear", why=why, seen=found)


HERE, NEARLY_HERE, THERE = (0, 0, 20, 20), (2, 2, 21, 21), (50, 50, 70, 70)


@pytest.mark.parametrize(
    ("cleaned", "boxes"),
    [
        (seen(), [HERE]),
        (seen(why="no insulator seen"), [HERE]),
        (seen(NEARLY_HERE), [HERE]),
        (seen(THERE), [HERE, THERE]),
    ],
)
def test_cleaning_hides_no_fault_that_the_original_shows(cleaned, boxes):
    result = with_cleaned(family_named("insulator"), seen(HERE), cleaned)
    assert (result.outcome, [tuple(found.box) for found in result.seen]) == ("finding", boxes)
