import json
import shutil
import sys

import pytest

from models.folders import file_digest
from tasks.datasets.versions import current_samples
from tests.drawing import exif, patches, save, scene, write

KILLED_INGEST = """
import os, sys
from linewarden.cli import main
from tasks.versioning import repository
from tasks.ledger.chain import Ledger
setattr({owner}, "{step}", lambda *_: os.kill(os.getpid(), 9))
main(["ingest", "tiny", sys.argv[1]])
"""


def is_clean(site):
    changed = json.loads(site.shell("dvc", "status", "data.dvc", "--json").stdout)
    return not changed and "data.dvc" not in site.shell("git", "status", "--porcelain").stdout


def test_ingesting_twice_changes_nothing(ingested, delivery):
    before = ingested.files()
    assert ingested("ingest", "tiny", delivery)["unchanged"] == 40
    assert ingested.files() == before


def test_a_refused_delivery_leaves_the_workspace_as_it_was(ingested, tmp_path):
    before, folder = ingested.files(), patches(tmp_path / "bad", 1, seed=1)
    write(folder / "red/cut.jpg", b"\xff\xd8")
    done = ingested.run("ingest", "tiny", folder)
    assert (done.status, done.value["counts"]["quarantined"]) == (3, 1)
    assert ingested.files() == before


def test_corrected_labels_replace_the_old_ones(ingested, delivery, tmp_path):
    before = {sample.sha256: sample for sample in current_samples(ingested.workspace, "tiny")}
    fixed = write(tmp_path / "fixed/blue/renamed.png", (delivery / "red/0.png").read_bytes())
    result = ingested("ingest", "tiny", tmp_path / "fixed")
    (changed,) = set(current_samples(ingested.workspace, "tiny")) - set(before.values())
    assert (result["added"], result["relabelled"], changed.label) == (0, 1, "blue")
    assert changed.split == before[file_digest(fixed)].split
    assert is_clean(ingested)


def test_equal_names_from_two_flights_never_collide(ingested, tmp_path):
    for seed in (1, 2):
        save(tmp_path / f"{seed}/DCIM/red/DJI_0001.JPG", scene(seed), exif=exif(position=(40 + seed, 116)))
        ingested("ingest", "tiny", tmp_path / f"{seed}/DCIM")
    samples = current_samples(ingested.workspace, "tiny")[-2:]
    assert [(sample.batch, sample.position) for sample in samples] == [("DCIM", (41, 116)), ("DCIM-2", (42, 116))]
    assert [sample.photo(ingested.workspace.data("tiny")).width for sample in samples] == [160, 160]
    assert b"latitude" not in (ingested.root / "data/tiny/manifest.parquet").read_bytes()
    assert is_clean(ingested)


@pytest.mark.parametrize(
    ("owner", "step", "photos"),
    [("repository", "add_data", 40), ("Ledger", "append", 40), ("Ledger", "commit_head", 44)],
)
def test_a_killed_ingest_leaves_a_whole_version(ingested, delivery, tmp_path, owner, step, photos):
    more = patches(tmp_path / "more", 2, seed=1)
    assert (
        ingested.shell(sys.executable, "-c", KILLED_INGEST.format(owner=owner, step=step), more, check=False).returncode
        == -9
    )
    assert sum(ingested("status")["tiny"]["photos"].values()) == photos
    ingested("ingest", "tiny", delivery)
    assert len(list((ingested.root / "data").rglob("*.png"))) == photos
    assert is_clean(ingested)
    assert ingested("ingest", "tiny", more)["added"] == 44 - photos


def test_a_withdrawn_photo_stays_out_and_history_keeps_it(contested, delivery, tmp_path):
    photo = shutil.copy(delivery / "red/0.png", tmp_path / "any name.png")
    result = contested("withdraw", "tiny", photo, "--reason", "wrong line")
    assert {use["state"] for use in result["uses"]} == {"champion", "challenger"}
    assert len(list((contested.root / "data").rglob("*.png"))) == 39
    assert is_clean(contested)
    assert "was withdrawn (wrong line)" in contested("ingest", "tiny", delivery)["notes"][0]
    assert len(contested("lineage", "--photo", photo)["uses"]) == 2
    assert contested("ingest", "tiny", delivery, "--readmit")["relabelled"] == 1
    assert contested("audit", "verify")["checked"]["photos"] == 40


def test_erasing_leaves_no_copy_and_an_audit_accepts_it(trained, delivery):
    sample = next(sample for sample in current_samples(trained.workspace, "tiny") if sample.split == "train")
    copies = (delivery / sample.source).read_bytes(), sample.photo(trained.workspace.data("tiny")).pixels.tobytes()
    assert all(any(copy in content for content in trained.files().values()) for copy in copies)
    trained("withdraw", "tiny", sample.sha256[:12], "--reason", "shows a person", "--erase")
    assert not any(copy in content for content in trained.files().values() for copy in copies)
    assert trained("audit", "verify")["faults"] == []
    assert trained("retrain")["models"][0]["version"] == 2


def test_a_batch_is_compared_with_what_the_champion_learnt_from(contested, tmp_path):
    save(tmp_path / "new/red/a.jpg", exif=exif())
    drift = " ".join(contested("ingest", "tiny", tmp_path / "new")["drift"])
    assert all(
        says in drift for says in ("Size (longer side) is typically 160", "camera DJI FC6310", "100% of its labels")
    )
