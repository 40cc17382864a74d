"""Deliveries with more bad files than Great Expectations lists, and workspaces that took such a delivery in."""

import numpy as np
import pytest
from PIL import Image

from tasks.datasets.versions import current_samples
from tests.drawing import save, write
from tests.sites import Site

GOOD = "0 0.5 0.5 0.5 0.5\n"
IN_PIXELS = "0 16 16 12 12\n"
WITH_KEYPOINTS = "0 0.5 0.5 0.5 0.5 0.1 0.1 0.2 0.9\n"


def yolo(folder, rows, names="names: [insulator]\n", seed=0):
    random = np.random.default_rng(seed)
    write(folder / "data.yaml", names)
    for number, row in enumerate(rows):
        save(folder / f"images/{number}.png", Image.fromarray(random.integers(256, size=(32, 32, 3), dtype=np.uint8)))
        write(folder / f"labels/{number}.txt", row)
    return folder


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    return yolo(tmp_path_factory.mktemp("exports") / "export", [GOOD] * 300 + [IN_PIXELS] * 1100)


def test_every_file_with_a_bad_label_is_quarantined(nowhere, export):
    done = nowhere.run("validate", "insulator", export)
    assert (done.status, done.value["counts"]) == (3, {"accepted": 300, "repaired": 0, "quarantined": 1100})


def test_every_file_past_a_limit_is_quarantined(nowhere, tmp_path):
    random = np.random.default_rng(0)
    for number in range(1100):
        dark = random.random((24, 24)) < random.uniform(0.1, 0.9)
        save(
            tmp_path / f"dark/red/{number}.png",
            Image.fromarray(dark * random.integers(4, size=(24, 24), dtype=np.uint8)),
        )
    outcomes = nowhere.run("validate", "tiny", "dark").value["expectations"]
    assert {outcome["name"]: outcome["failures"] for outcome in outcomes}["exposure"] == 1100


def test_what_the_release_let_in_is_taken_out_once(release, nowhere, export, tmp_path):
    mended = tmp_path / "mended"
    write(mended / "data.yaml", "names: [insulator]\n")
    write(mended / "a.png", (export / "images/999.png").read_bytes())
    write(mended / "a.txt", GOOD)
    posed = yolo(tmp_path / "posed", [WITH_KEYPOINTS], "names: [insulator]\nkpt_shape: [2, 2]\n", seed=1)
    ingests = (("ingest", "insulator", folder) for folder in (export, mended, posed))
    release.run(nowhere, ("init", "site"), ("cd", "site"), *ingests)
    site = Site(tmp_path / "site")
    assert sum(site("status")["insulator"]["photos"].values()) == 1201
    assert "had over 200 bad files" in site.run("audit", "verify").value["faults"][0]

    assert "899 withdrawn, 1 relabelled" in site.run("ingest", "insulator", mended).text
    kept = [sample for sample in current_samples(site.workspace, "insulator") if not sample.withdrawn]
    assert (len(kept), {sample.boxes for sample in kept}) == (302, {(("insulator", 8, 8, 24, 24),)})
    assert site("audit", "verify")["faults"] == []
    entries = site.history.entries
    site("ingest", "insulator", mended)
    assert site.history.entries == entries
