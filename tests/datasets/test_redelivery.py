"""What a second delivery says of photos that are stored already."""

import shutil

import pytest

from tasks.datasets import ingest
from tasks.datasets.versions import current_samples
from tests.drawing import save, scene, write


@pytest.fixture
def towers(tmp_path):
    for number in range(10):
        save(tmp_path / f"towers/normal/{number}.jpg", scene(number))
    return tmp_path / "towers"


def sheet(folder, column, values):
    write(folder / "labels.csv", f"file,{column}\n" + "".join(f"{n}.jpg,{value}\n" for n, value in enumerate(values)))


def stored(site):
    return current_samples(site.workspace, "tower")


def test_ids_that_come_later_merge_groups_towards_training(empty, towers):
    assert empty("ingest", "tower", towers)["splits"] == {"train": 6, "val": 2, "test": 2}
    sheet(towers, "tower id", ["7"] * 10)
    result = empty("ingest", "tower", towers)
    assert (result["relabelled"], result["moved"], result["splits"]) == (10, 4, {"train": 10, "val": 0, "test": 0})
    assert "4 photos moved" in result["notes"][-1]
    assert {(sample.asset, sample.group) for sample in stored(empty)} == {("7", "7")}
    assert empty("ingest", "tower", towers)["data_version"] is None

    sheet(towers, "tower id", ["8"] * 10)
    assert empty("ingest", "tower", towers)["relabelled"] == 10
    sheet(towers, "confirmed", ["yes"] * 10)
    assert empty("ingest", "tower", towers)["relabelled"] == 10
    assert {(sample.asset, sample.group, sample.confirmed) for sample in stored(empty)} == {("8", "8", True)}


def test_an_id_that_only_a_copy_has_is_kept(empty, towers):
    for tower in ("pole-a", "pole-b"):
        write(towers / f"normal/{tower}/copy.jpg", (towers / "normal/0.jpg").read_bytes())
    empty("ingest", "tower", towers)
    assert stored(empty)[0].asset == "pole-a"
    assert empty("ingest", "tower", towers)["data_version"] is None


@pytest.mark.parametrize("lost", ["labels.csv", "normal/3.jpg"])
def test_a_card_that_is_pulled_after_validation_is_named_and_changes_nothing(empty, towers, monkeypatch, lost):
    sheet(towers, "tower id", range(10))
    validate = ingest.validate

    def validate_and_pull(*arguments):
        checked = validate(*arguments)
        shutil.move(towers / lost, towers.parent)
        return checked

    monkeypatch.setattr(ingest, "validate", validate_and_pull)
    assert f"{lost} cannot be read" in " ".join(empty.refused(6, "ingest", "tower", towers).split())
    assert not stored(empty)
    assert not list(empty.root.rglob("*.jpg"))
