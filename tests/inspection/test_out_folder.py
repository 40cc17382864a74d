"""`--out` holds one flight, and only whole files."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from tasks.ledger.records import ModelUse
from tests.drawing import patches, save, scene, write
from tests.inspection.findings import MEDIA, lines, room_for, sheet, tree

pytestmark = pytest.mark.slow

GBK = os.fsdecode("巡检".encode("gbk"))
SPELT_OUT = "Ѳ\\xbc\\xec"
"""Its first two bytes happen to be UTF-8."""


@pytest.mark.parametrize("lost", [None, "findings.csv", ".progress"])
def test_another_card_at_the_same_place_is_refused(site, card, other_card, out, all_wet, lost):
    site("inspect", card, "--out", out, "--labels")
    if lost:
        (out / lost).rename(out.with_name("lost"))
    before = tree(out), len(site.history.entries)
    shutil.copytree(other_card, card, dirs_exist_ok=True)
    assert "another flight" in site.refused(2, "inspect", card, "--out", out, "--labels")
    assert (tree(out), len(site.history.entries)) == before


def test_a_part_of_a_flight_does_not_replace_the_whole(site, card, out):
    site("inspect", card, "--out", out)
    site.refused(2, "inspect", card / MEDIA / "DJI_0001_W.JPG", "--out", out)


def test_the_same_card_may_move_grow_and_change(site, card, other_card, out, tmp_path):
    site("inspect", card, "--out", out)
    moved = shutil.copytree(card / "DCIM", tmp_path / "elsewhere", copy_function=shutil.copyfile)
    shutil.copytree(other_card / MEDIA, moved / "101MEDIA")
    save(moved / "100MEDIA/DJI_0001_W.JPG")
    assert site("inspect", moved, "--out", out)["photos"] == 12
    assert len(list((out / ".progress").glob("*.json"))) == 12


def test_two_inspections_do_not_share_a_folder_at_once(site, card, other_card, out, monkeypatch):
    from tasks.inspection import flight

    shards = flight.through_shards
    second = []

    def meanwhile(*arguments):
        second.append(site.shell("linewarden", "inspect", other_card, "--out", out, check=False))
        return shards(*arguments)

    monkeypatch.setattr(flight, "through_shards", meanwhile)
    site("inspect", card, "--out", out)
    assert (second[0].returncode, "Another inspection" in second[0].stderr) == (2, True)


def test_cleaned_photos_come_and_go_with_their_results(site, card, out, all_wet):
    site("inspect", card, "--out", out)
    (card / MEDIA / "DJI_0001_W.JPG").unlink()
    shutil.copyfile(card / MEDIA / "DJI_0002_T.JPG", card / MEDIA / "DJI_0002_W.JPG")
    (out / "cleaned" / MEDIA / "DJI_0003_W.JPG").unlink()
    site("inspect", card, "--out", out)
    assert list(tree(out / "cleaned")) == [f"{MEDIA}/DJI_0003_W.JPG"]


def test_predict_replaces_its_cleaned_photos_and_no_others(site, card, out):
    write(out / "cleaned/mine.jpg", b"kept")
    site("predict", "raindrop", card, "--out", out)
    site("predict", "raindrop", card / MEDIA / "DJI_0001_W.JPG", "--out", out)
    assert sorted(tree(out)) == ["cleaned/DJI_0001_W.JPG", "cleaned/mine.jpg", "predictions.jsonl"]


def test_predict_and_inspect_do_not_mix_their_cleaned_photos(site, card, other_card, out, tmp_path):
    site("inspect", card, "--out", out)
    assert "holds an inspection" in site.refused(2, "predict", "raindrop", other_card, "--out", out)
    site("predict", "tower", card, "--out", out)
    site("predict", "raindrop", other_card, "--out", tmp_path / "predicted")
    assert "no inspection made" in site.refused(2, "inspect", card, "--out", tmp_path / "predicted")


def test_a_full_disk_leaves_the_earlier_predictions_with_their_photos(site, card, other_card, out):
    site("predict", "raindrop", card, "--out", out)
    before = tree(out)
    save(other_card / "z.bmp", scene(size=(640, 480)))
    with room_for(500_000):
        assert str(out) in site.refused(6, "predict", "raindrop", other_card, "--out", out)
    assert tree(out) == before


def test_a_full_disk_leaves_the_earlier_table(site, card, out):
    site("inspect", card, "--out", out)
    before = tree(out)
    with room_for(len(before["findings.csv"]) // 2):
        site.refused(6, "inspect", card, "--out", out)
    assert tree(out) == before


def test_a_flight_and_its_results_may_have_names_that_are_not_utf8(site, card, tmp_path):
    (card / MEDIA).rename(card / GBK)
    flight = card.rename(tmp_path / GBK)
    out = tmp_path / "results" / GBK
    done = site("inspect", flight, "--out", out, "--labels")
    assert (done["flight"], Path(done["out"])) == (SPELT_OUT, out)
    assert site.history.recorded(ModelUse)[-1].record.name == SPELT_OUT
    assert sheet(out / "findings.csv")[0]["path"] == f"{SPELT_OUT}/DJI_0001_T.JPG"
    assert "report.html" in site("inspect", flight, "--out", out, as_json=False)
    site("predict", "tower", flight, "--out", out)
    assert len(lines(out / "predictions.jsonl")) == 6


def test_a_delivery_may_have_a_name_that_is_not_utf8(empty, tmp_path):
    delivery = patches(tmp_path / GBK)
    empty("validate", "tiny", delivery, "--report", tmp_path / f"{GBK}.html", as_json=False)
    assert empty("ingest", "tiny", delivery)["added"] == 40


def test_an_export_fills_an_empty_folder_of_any_name_and_writes_whole_photos(site, card, tmp_path):
    out = tmp_path / GBK / GBK
    (out / "lost+found").mkdir(parents=True)
    site("export", "raindrop", "--out", out)
    assert site.history.recorded(ModelUse)[-1].record.name == SPELT_OUT
    script = sys.executable, out / "predict.py", card / MEDIA / "DJI_0001_W.JPG", "--out", tmp_path / "cleaned"
    with room_for(1000):
        assert site.shell(*script, check=False, PYTHONDONTWRITEBYTECODE="1").returncode
    assert tree(tmp_path / "cleaned") == {}
    assert Path(json.loads(site.shell(*script).stdout)["output"]).exists()
