import base64
import json
import sys
import zipfile

import pyarrow.parquet as pq

from tests.drawing import exif, save, scene, write
from tests.sites import Site

KILLED_ERASURE = """
import os, sys
from linewarden.cli import main
from tasks.versioning import cache
cache.forget = lambda *_: os.kill(os.getpid(), 9)
main(["withdraw", "tiny", sys.argv[1], "--erase", "--reason", "private"])
"""


def latitudes(folder):
    tables = [pq.read_table(path) for path in folder.rglob("*") if path.is_file() and path.read_bytes()[:4] == b"PAR1"]
    return {value for table in tables if "latitude" in table.column_names for value in table["latitude"].to_pylist()}


def located(tmp_path):
    return [
        save(tmp_path / f"{north}/red/a.jpg", scene(north, (24, 24)), exif=exif(position=(north, 116)))
        for north in (40, 41)
    ]


def test_erasing_leaves_no_position_in_the_workspace_or_a_later_backup(prefect, ingested, tmp_path):
    photos = located(tmp_path)
    for photo in photos:
        ingested("ingest", "tiny", photo.parents[1], "--split", "train")
    ingested("retrain")
    ingested("withdraw", "tiny", photos[0], "--erase", "--reason", "private")
    ingested("backup", tmp_path / "backup")
    assert latitudes(ingested.root) == latitudes(tmp_path / "backup") == {41}
    assert ingested("gate", "tiny", 1)["passed"]
    ingested("audit", "export", "tiny", 1, "--positions", "--out", tmp_path / "bundle.zip")
    assert ingested("audit", "verify")["faults"] == []


def test_what_the_release_erased_loses_its_position_too(release, nowhere, tmp_path):
    photos = located(tmp_path)
    ingests = (("ingest", "tiny", photo.parents[1]) for photo in photos)
    erasure = "withdraw", "tiny", photos[0], "--erase", "--reason", "private"
    release.run(nowhere, ("init", "site"), ("cd", "site"), *ingests, erasure)
    assert latitudes(tmp_path / "site") == {40, 41}
    Site(tmp_path / "site")("ingest", "tiny", photos[1].parents[1])
    assert latitudes(tmp_path / "site") == {41}


def test_erasing_reaches_into_archived_label_files(empty, tmp_path):
    shapes = [{"label": "insulator", "points": [[10, 10], [90, 90]]}]
    embedded = {}
    for seed, name in enumerate("ab"):
        embedded[name] = base64.b64encode(save(tmp_path / f"card/{name}.jpg", scene(seed)).read_bytes())
        write(tmp_path / f"card/{name}.json", {"shapes": shapes, "imageData": embedded[name].decode()})
    write(tmp_path / "card/places.csv", "file,latitude,longitude\na.jpg,40.123456,116\n")
    empty("ingest", "insulator", tmp_path / "card")
    empty("withdraw", "insulator", tmp_path / "card/a.jpg", "--erase", "--reason", "private")
    archives = [zipfile.ZipFile(path) for path in empty.files() if zipfile.is_zipfile(path)]
    members = [(name, archive.read(name)) for archive in archives for name in archive.namelist()]
    held = b"".join(content for _, content in members)
    assert (embedded["a"] in held, b"40.123456" in held, embedded["b"] in held) == (False, False, True)
    assert json.loads(dict(members)["a.json"])["shapes"] == shapes


def test_an_erasure_that_was_killed_is_finished_by_the_next_command(ingested, delivery):
    photo = delivery / "red/0.png"
    assert ingested.shell(sys.executable, "-c", KILLED_ERASURE, photo, check=False).returncode == -9
    assert photo.read_bytes() in ingested.files().values()
    ingested("ingest", "tiny", delivery)
    assert photo.read_bytes() not in ingested.files().values()


def test_erasing_from_one_family_leaves_another_whole_and_says_so(empty, tmp_path):
    photo = save(tmp_path / "card/normal/a.jpg")
    for family in ("tiny", "tower"):
        empty("ingest", family, tmp_path / "card")
    assert empty("withdraw", "tiny", photo, "--erase", "--reason", "private")["still_in"] == ["tower"]
    assert list(empty.files().values()).count(photo.read_bytes()) == 2
