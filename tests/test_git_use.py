"""What people do to a workspace with git and DVC, and what full or read-only disks do to it."""

import json
import os
import shutil

import pytest

from tests.drawing import patches, write
from tests.releases import ROOT
from tests.sites import Site


def restored(site, tmp_path):
    site("backup", tmp_path / "backup")
    site("restore", tmp_path / "backup", tmp_path / "restored")
    return Site(tmp_path / "restored")


def photos(site):
    return len(list(site.root.glob("data/tiny/batches/*/*.png")))


@pytest.mark.parametrize("winding", [("reset", "--hard", "HEAD~1"), ("checkout", "HEAD~1")])
def test_winding_git_back_loses_no_batch(ingested, tmp_path, winding):
    ingested("ingest", "tiny", patches(tmp_path / "d1", 2, seed=1))
    ingested.git(*winding)
    assert "data.dvc does not name the ledger's" in ingested.run("audit", "verify").value["faults"][0]
    ingested("ingest", "tiny", patches(tmp_path / "d2", 2, seed=2))
    copy = restored(ingested, tmp_path)
    assert (photos(copy), copy("audit", "verify")["faults"]) == (48, [])
    assert copy.git("rev-parse", "main", "HEAD") == ingested.git("rev-parse", "main", "HEAD")


def test_an_old_checkout_of_the_data_is_brought_back_before_a_retrain(trained, tmp_path):
    trained("ingest", "tiny", patches(tmp_path / "d1", 2, seed=1))
    trained.git("reset", "--hard", "HEAD~1")
    trained.shell("dvc", "checkout", "data.dvc")
    assert photos(trained) == 40
    trained("retrain")
    assert (photos(trained), trained("audit", "verify")["faults"]) == (44, [])


def test_a_batch_that_the_release_dropped_is_found_restored_and_versioned(release, nowhere, delivery, tmp_path):
    first, second = (("ingest", "tiny", patches(tmp_path / f"d{seed}", 2, seed)) for seed in (1, 2))
    reset = "sh", "git reset --hard HEAD~1"
    start = ("init", "site"), ("cd", "site"), ("ingest", "tiny", delivery)
    release.run(nowhere, *start, first, reset, second, ("backup", "../backup"))
    nowhere("restore", "backup", "restored")
    site = Site(tmp_path / "restored")
    assert photos(site) == 48
    assert "lacks 4 tiny photos" in site.run("audit", "verify").value["faults"][0]
    site(*second)
    assert site("audit", "verify")["faults"] == []


def test_delivering_lost_or_damaged_photos_again_restores_them(ingested, delivery, tmp_path):
    lost, damaged, *_ = ingested.root.glob("data/tiny/batches/*/*.png")
    content = lost.read_bytes()
    for path in [path for path, held in ingested.files().items() if held == content]:
        path.unlink()
    damaged.write_bytes(b"damaged")
    assert "without 1 photos that are lost" in ingested.refused(5, "backup", tmp_path / "partial")
    assert ingested("ingest", "tiny", delivery)["restored"] == 2
    for site in (ingested, restored(ingested, tmp_path)):
        assert site("audit", "verify")["faults"] == []


def test_a_backup_takes_from_the_data_folder_what_dvcs_cache_has_lost(ingested, tmp_path):
    shutil.rmtree(ingested.root / ".dvc/cache")
    assert photos(restored(ingested, tmp_path)) == 40


@pytest.mark.parametrize("command", [("clean", "-fdx"), ("clean", "-fdX"), ("stash", "--all")])
def test_cleaning_with_git_destroys_no_record(contested, command):
    waiting = write(contested.root / "inbox/tiny/monday/a.png", b"a photo")
    contested("status")
    contested.git(*command)
    audit = contested("audit", "verify")
    assert (audit["checked"], waiting.exists()) == ({"ledger entries": 7, "models": 2, "photos": 40}, True)
    assert len(list(contested.root.glob(".dvc/cache/files/md5/*/*"))) > 40


def test_a_reset_loses_no_commit_that_a_gate_report_names(contested, tmp_path):
    named = contested.history["tiny"].versions[2].report.commit
    contested.git("reset", "--hard", "HEAD~3")
    assert restored(contested, tmp_path).git("cat-file", "-t", named) == "commit\n"


def test_a_backup_fills_an_empty_mount_point_and_restores_into_one(ingested, mount):
    disks = [mount(name, "-t", "tmpfs", "none") for name in ("backup", "restored")]
    for disk in disks:
        (disk / "lost+found").mkdir()
    ingested("backup", disks[0])
    ingested("restore", *disks)
    assert Site(disks[1])("audit", "verify")["checked"]["photos"] == 40


@pytest.mark.parametrize("size", ["4k", "40k", "200k", "1500k"])
def test_a_backup_onto_a_full_disk_names_that_disk_and_leaves_nothing(trained, mount, size):
    disk = mount("disk", "-t", "tmpfs", "-o", "size=64m", "none")
    trained("backup", disk)
    needed = shutil.disk_usage(disk).used
    small = mount("small", "-t", "tmpfs", "-o", f"size={min(int(size[:-1]) * 1024, needed - 8192)}", "none")
    done = trained.run("backup", small)
    assert (done.status, str(small) in done.text, list(small.iterdir())) == (6, True, []), done.text


def test_an_ingest_on_a_full_disk_says_so_and_changes_nothing(ingested, mount, tmp_path):
    disk = mount("disk", "-t", "tmpfs", "-o", "size=16m", "none")
    site = ingested.copy(disk / "site")
    more = patches(tmp_path / "more", 10, seed=1)
    statuses = []
    for room in range(0, 600_000, 40_960):
        write(disk / "filler", b"")
        write(disk / "filler", bytes(shutil.disk_usage(disk).free - room))
        done = site.run("ingest", "tiny", more)
        statuses.append(done.status)
        if not done.status:
            break
        assert str(site.root) in done.text
        assert sum(site("status")["tiny"]["photos"].values()) == 40
    assert (set(statuses[:-1]), statuses[-1]) == ({6}, 0)
    (disk / "filler").unlink()
    shutil.rmtree(site.root / "data")
    site("ingest", "tiny", patches(tmp_path / "last", 1, seed=2))
    assert (photos(site), site("audit", "verify")["faults"]) == (62, [])


def test_a_read_only_copy_can_be_audited_and_backed_up(contested, mount, tmp_path):
    copy = Site(mount("read-only", "--bind", "-o", "ro", contested.root))
    assert copy("audit", "verify")["verdict"] == "consistent"
    assert restored(copy, tmp_path).standing == (1, 2)


def test_dvc_repro_trains_again_after_an_upgrade(trained, tmp_path):
    upgraded = shutil.copytree(ROOT / "tests/plugin", tmp_path / "plugin")
    Site(upgraded).edit("tiny/model/network.py", "len(pack), 16", "len(pack), 8")
    weights = trained.root / "stages/tiny/modern/weights.safetensors"
    before = weights.read_bytes()
    trained.shell("dvc", "repro", PYTHONPATH=f"{ROOT}{os.pathsep}{upgraded}")
    assert weights.read_bytes() != before


def test_an_experiment_trains_with_the_values_that_it_records(contested):
    weights = contested.root / "stages/tiny/modern/weights.safetensors"
    before = weights.read_bytes()
    assert "modern@tiny' didn't change" in contested.shell("dvc", "repro").stdout
    contested.git("config", "user.name", "x")
    contested.git("config", "user.email", "x@example.org")
    contested.shell("dvc", "exp", "run", "-S", "seed=7")
    params = json.loads(contested.shell("dvc", "params", "diff", "--json").stdout)
    assert params["plan.yaml"]["tiny.modern.seed"]["new"] == params["params.yaml"]["seed"]["new"] == 7
    assert weights.read_bytes() != before
