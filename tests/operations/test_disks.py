"""Backups and ingests on mount points, full disks and read-only copies."""

import shutil

import pytest

from tests.drawing import patches, write
from tests.sites import Site, photo_count, restored


def test_a_backup_takes_from_the_data_folder_what_dvcs_cache_has_lost(ingested, tmp_path):
    shutil.rmtree(ingested.root / ".dvc/cache")
    assert photo_count(restored(ingested, tmp_path)) == 40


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
    assert (photo_count(site), site("audit", "verify")["faults"]) == (62, [])


def test_a_read_only_copy_can_be_audited_and_backed_up(contested, mount, tmp_path):
    copy = Site(mount("read-only", "--bind", "-o", "ro", contested.root))
    assert copy("audit", "verify")["verdict"] == "consistent"
    assert restored(copy, tmp_path).standing == (1, 2)
