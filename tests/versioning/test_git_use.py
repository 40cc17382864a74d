"""What people do to a workspace with git and DVC."""

import pytest

from tests.drawing import patches, write
from tests.sites import Site, photo_count, restored


@pytest.mark.parametrize("winding", [("reset", "--hard", "HEAD~1"), ("checkout", "HEAD~1")])
def test_winding_git_back_loses_no_batch(ingested, tmp_path, winding):
    ingested("ingest", "tiny", patches(tmp_path / "d1", 2, seed=1))
    ingested.git(*winding)
    assert "data.dvc does not name the ledger's" in ingested.run("audit", "verify").value["faults"][0]
    ingested("ingest", "tiny", patches(tmp_path / "d2", 2, seed=2))
    copy = restored(ingested, tmp_path)
    assert (photo_count(copy), copy("audit", "verify")["faults"]) == (48, [])
    assert copy.git("rev-parse", "main", "HEAD") == ingested.git("rev-parse", "main", "HEAD")


def test_an_old_checkout_of_the_data_is_brought_back_before_a_retrain(trained, tmp_path):
    trained("ingest", "tiny", patches(tmp_path / "d1", 2, seed=1))
    trained.git("reset", "--hard", "HEAD~1")
    trained.shell("dvc", "checkout", "data.dvc")
    assert photo_count(trained) == 40
    trained("retrain")
    assert (photo_count(trained), trained("audit", "verify")["faults"]) == (44, [])


def test_a_batch_that_the_release_dropped_is_found_restored_and_versioned(release, nowhere, delivery, tmp_path):
    first, second = (("ingest", "tiny", patches(tmp_path / f"d{seed}", 2, seed)) for seed in (1, 2))
    reset = "sh", "git reset --hard HEAD~1"
    start = ("init", "site"), ("cd", "site"), ("ingest", "tiny", delivery)
    release.run(nowhere, *start, first, reset, second, ("backup", "../backup"))
    nowhere("restore", "backup", "restored")
    site = Site(tmp_path / "restored")
    assert photo_count(site) == 48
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
