"""A failure to read says nothing of a photo: it ends in status 6, and the next run goes on."""

import json

import pytest

from tasks.intake.delivery import Delivery
from tests.drawing import patches, write
from tests.inspection.findings import MEDIA, lines, not_read, sheet, tree

pytestmark = pytest.mark.slow

FAMILIES = ("tower", "insulator", "raindrop")


@pytest.fixture
def pull(monkeypatch):
    """Take a folder away just before the named photo is read. Returns a function that puts it back."""

    def before(folder, photo):
        content = Delivery.content
        away = folder.with_name("pocket")

        def read(delivery, name):
            if name.endswith(photo) and folder.exists():
                folder.rename(away)
            return content(delivery, name)

        def put_back():
            monkeypatch.setattr(Delivery, "content", content)
            away.rename(folder)

        monkeypatch.setattr(Delivery, "content", read)
        return put_back

    return before


def test_an_inspection_goes_on_when_the_card_is_back(site, card, out, pull, tmp_path):
    write(card / "cut.jpg", b"\xff\xd8")
    site("inspect", card, "--out", tmp_path / "whole", "--labels")
    put_back = pull(card, "DJI_0003_T.JPG")
    done = site.run("inspect", card, "--out", out, "--labels")
    assert (done.status, "run the same command again" in done.text) == (6, True)
    assert {photo for photo, _ in not_read(out)} == {"DJI_0003_T.JPG", "DJI_0003_W.JPG", "cut.jpg"}
    assert "incomplete" in (out / "report.html").read_text()
    kept = {path: path.stat().st_mtime_ns for path in (out / ".progress").glob("*.json")}
    assert len(kept) == 4
    put_back()
    assert site("inspect", card, "--out", out, "--labels")["not_assessed"]["tower"]["unreadable"] == 1
    assert tree(out) == tree(tmp_path / "whole")
    assert kept == {path: path.stat().st_mtime_ns for path in kept}


def test_a_card_pulled_at_the_start_of_a_second_run_costs_no_finding(site, card, out, pull):
    site("inspect", card, "--out", out)
    before = tree(out)
    pull(card, ".JPG")
    assert "cannot be read" in site.refused(6, "inspect", card, "--out", out)
    assert tree(out) == before


def test_what_an_earlier_release_kept_is_looked_at_again(site, card, out, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("tasks.inspection.flight.PIPELINE_REVISION", 1)
        site("inspect", card, "--out", out)
    whole = sheet(out / "findings.csv")
    failure = {"outcome": "not assessed", "why": "unreadable: it cannot be read (No such file or directory)"}
    for file in (out / ".progress").glob("*.json"):
        result = json.loads(file.read_text())
        write(file, {"path": result["path"], "stamp": result["stamp"], "families": dict.fromkeys(FAMILIES, failure)})
    site("inspect", card, "--out", out)
    assert sheet(out / "findings.csv") == whole


def test_files_without_permission_leave_the_rest_reported(site, card, out, as_user):
    write(card / "DCIM/101MEDIA/later.jpg", (card / MEDIA / "DJI_0003_W.JPG").read_bytes())
    locked = [f"{MEDIA}/DJI_0001_T.JPG", f"{MEDIA}/DJI_0002_W.json", "DCIM/101MEDIA/"]
    for name in locked:
        (card / name).chmod(0)
    done = as_user("inspect", card, "--out", out)
    assert (done.returncode, list(json.loads(done.stdout).get("unread", []))) == (6, locked)
    assert not_read(out) == {("DJI_0002_W.JPG", "tower"), *(("DJI_0001_T.JPG", family) for family in FAMILIES)}
    assert not any(b"cannot be read" in content for content in tree(out / ".progress").values())

    assert as_user("predict", "tower", card, "--out", out).returncode == 6
    assert [line["path"][-10:] for line in lines(out / "skipped.jsonl")] == ["0001_T.JPG", "0002_W.JPG"]
    assert len(lines(out / "predictions.jsonl")) == 4

    for name in locked:
        (card / name).chmod(0o700)
    done = site("inspect", card, "--out", out)
    assert (done["photos"], done["not_assessed"]["tower"]) == (7, {"no tower box": 4})


@pytest.mark.parametrize("locked", ["boxes.json", "classes.txt"])
def test_a_photo_is_not_scored_without_boxes_that_could_not_be_read(card, out, as_user, locked):
    (card / MEDIA / "DJI_0001_W.json").unlink()
    if locked == "classes.txt":
        write(card / MEDIA / "DJI_0001_W.txt", "0 0.5 0.5 0.4 0.4")
    write(card / locked, "tower").chmod(0)
    assert as_user("predict", "tower", card, "--out", out).returncode == 6
    reasons = {line["path"]: line["reason"] for line in lines(out / "skipped.jsonl")}
    assert reasons[f"{MEDIA}/DJI_0001_W.JPG"] == f"read failed: {locked} cannot be read (Permission denied)"
    assert f"{MEDIA}/DJI_0002_W.JPG" not in reasons


def test_predict_keeps_its_earlier_results_if_it_can_read_nothing(site, card, out, pull):
    site("predict", "raindrop", card, "--out", out)
    before = tree(out)
    pull(card, ".JPG")
    site.refused(6, "predict", "raindrop", card, "--out", out)
    assert tree(out) == before


@pytest.mark.parametrize("command", ["validate", "ingest"])
def test_a_pulled_card_quarantines_nothing(empty, tmp_path, pull, command):
    delivery = patches(tmp_path / "delivery")
    before = empty.files()
    pull(delivery, "red/9.png")
    assert "cannot be read (No such file or directory)" in empty.refused(6, command, "tiny", delivery)
    assert empty.files() == before


@pytest.mark.parametrize("locked", [f"{MEDIA}/DJI_0001_W.json", "towers.csv", "DCIM"])
def test_a_delivery_is_not_judged_without_a_part_that_could_not_be_read(card, as_user, locked):
    write(card / "towers.csv", "file,tower id\nDJI_0001_W.JPG,7\n")
    (card / locked).chmod(0)
    done = as_user("validate", "tower", card)
    (card / locked).chmod(0o700)
    assert (done.returncode, f"{locked} cannot be read (Permission denied)" in done.stderr) == (6, True)


def test_a_linked_folder_that_was_passed_over_is_told(site, card, other_card, out):
    (card / "more").symlink_to(other_card)
    assert "more is a link" in site("inspect", card, "--out", out, as_json=False)
    assert "more is a link" in (out / "report.html").read_text()
