"""The demo's own data and preset, from rendering to an inspected flight and back to training."""

import csv
import json
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

from tasks.datasets.versions import current_samples
from tasks.operations.survey.flight import HOT, LEANING, WET, render_flight
from tests.drawing import save, voc, write
from tests.sites import REVIEWER, new_site

pytestmark = pytest.mark.slow
FAMILIES = ("tower", "raindrop", "insulator")
WITHOUT_TORCH = """
import runpy, sys
sys.modules.update(dict.fromkeys(["torch", "torchvision", "timm", "models", "tasks", "scipy", "pandas"]))
sys.argv.pop(0)
sys.path[0] = sys.argv[0].rpartition("/")[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.fixture(scope="module")
def site(prefect, tmp_path_factory):
    site = new_site(tmp_path_factory.mktemp("demo") / "site")
    site("sample")
    site("retrain", "--preset", "demo", "--recipe", "modern")
    for family in FAMILIES:
        site("approve", family, 1, "--reason", "first model", actor=REVIEWER)
    render_flight(site.root / "flight")
    return site


def table(folder):
    with (folder / "findings.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_planted_faults_are_found_and_nothing_unseen_is_clear(site, tmp_path):
    flight = shutil.copytree(site.root / "flight", tmp_path / "flight")
    write(flight / "=cut.jpg", b"\xff\xd8")
    save(flight / "no-box.jpg")
    done, rows = site("inspect", flight, "--out", tmp_path / "out"), table(tmp_path / "out")
    found = {(row["family"], row["path"][-10:]) for row in rows if row["outcome"] == "finding" and "DJI" in row["path"]}
    assert found >= {
        ("tower", f"000{LEANING}_W.JPG"),
        ("insulator", f"000{HOT}_T.JPG"),
        ("raindrop", f"000{WET}_W.JPG"),
    }
    assert len(found) <= 4
    assert done["not_assessed"]["tower"] == {"wrong kind": 8, "unreadable": 1, "no tower box": 1}
    assert [row["outcome"] for row in rows if row["path"] == "./=cut.jpg"] == ["not assessed"] * 3
    assert [path.name for path in (tmp_path / "out/cleaned").rglob("*.JPG")] == [f"DJI_000{WET}_W.JPG"]
    features = json.loads((tmp_path / "out/findings.geojson").read_text())["features"]
    assert features[1]["geometry"]["coordinates"] == pytest.approx([-40.03036, 30.00167], abs=1e-5)
    assert f"DJI_000{HOT}_T.JPG" in (tmp_path / "out/report.html").read_text()


def test_the_champions_run_without_torch_and_only_as_they_were_gated(site, tmp_path):
    site = site.copy(tmp_path / "site")
    script = "import sys; sys.modules['torch'] = sys.modules['prefect'] = None; from linewarden.cli import main; main()"
    site.shell(sys.executable, "-c", script, "inspect", "flight", "--out", tmp_path / "out", CUDA_VISIBLE_DEVICES="")
    graphs = [site.workspace.store.folder / site.history[name].version(1).report.graph for name in FAMILIES]
    shutil.copyfile(*graphs[::-2])
    assert "was altered" in site.refused(5, "predict", "tower", "flight", "--out", tmp_path / "out")
    assert "The ONNX graph of tower 1" in site.run("audit", "verify").value["faults"][0]


def test_a_stopped_inspection_goes_on_where_it_was(site, tmp_path):
    site("inspect", "flight", "--out", tmp_path)
    whole, kept = table(tmp_path), sorted((tmp_path / ".progress").glob("*.json"))
    kept.pop().unlink()
    times = [path.stat().st_mtime_ns for path in kept]
    site("inspect", "flight", "--out", tmp_path)
    assert (table(tmp_path), [path.stat().st_mtime_ns for path in kept]) == (whole, times)


def test_labels_that_come_back_unchanged_never_judge_until_confirmed(site, tmp_path):
    site = site.copy(tmp_path / "site")
    site("inspect", "flight", "--out", tmp_path / "out", "--labels")
    labels, before = tmp_path / "out/labels/insulator", site("status")["insulator"]["photos"]["test"]
    write(labels / "DCIM/100MEDIA/DJI_0001_T.xml", voc(("insulator", 5, 5, 50, 90), size=(320, 240)))
    assert site("ingest", "insulator", labels, "--split", "test")["splits"]["test"] == before + 1
    assert sum(sample.model_labelled for sample in current_samples(site.workspace, "insulator")) == 7
    write(labels / "labels.csv", "file,confirmed\nDJI_0002_T.JPG,yes\n")
    assert site("ingest", "insulator", labels)["splits"]["test"] == before + 2
    made = site("rollback", "insulator", "--to", "none", "--reason", "check")["made_with_it"]
    assert (made[-1]["action"], made[-1]["name"]) == ("inspect", "flight")


@pytest.mark.parametrize("family", FAMILIES)
def test_an_export_gives_the_same_results_without_torch(site, tmp_path, family):
    photo = site.root / f"flight/DCIM/100MEDIA/DJI_000{HOT}_{'T' if family == 'insulator' else 'W'}.JPG"
    photo = save(tmp_path / "a.png", Image.open(photo).resize((301, 203)))
    site("export", family, "--out", tmp_path / "field")
    site("predict", family, photo, "--out", tmp_path)
    script = sys.executable, "-c", WITHOUT_TORCH, tmp_path / "field/predict.py", photo, "--out", tmp_path / "theirs"
    theirs, ours = json.loads(site.shell(*script).stdout), json.loads((tmp_path / "predictions.jsonl").read_text())
    assert (theirs["model_sha256"], theirs["approved"]) == (ours["model_sha256"], True)
    if family == "raindrop":
        numbers = [np.asarray(Image.open(tmp_path / line["output"])) / 255 for line in (ours, theirs)]
    else:
        numbers = [[[b["score"], *b.get("box", [])] for b in line.get("boxes", [line])] for line in (ours, theirs)]
    assert np.allclose(*numbers, atol=0.02)
