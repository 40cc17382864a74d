"""The demo's own data and preset, from rendering to an inspected flight and back to training."""

import csv
import json
import shutil
import sys
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from tasks.datasets.versions import current_samples
from tasks.evaluation.scoring import decode_rows
from tasks.inference.pipeline import UNFAMILIAR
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
THROUGH_MLFLOW = """
import sys, mlflow, pandas
mlflow.set_tracking_uri("sqlite:///.linewarden/mlflow.db")
photos = pandas.DataFrame({"photo": [open(path, "rb").read() for path in sys.argv[2:]]})
table = mlflow.pyfunc.load_model(f"models:/{sys.argv[1]}@champion").predict(photos)
print(table.drop(columns="picture", errors="ignore").to_json(orient="records"))
"""


@pytest.fixture(scope="module")
def site(prefect, tmp_path_factory):
    site = new_site(tmp_path_factory.mktemp("demo") / "site")
    site("sample")
    site("retrain", "--preset", "demo", "--recipe", "modern", "--trials", 0)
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
    assert done["not_assessed"]["tower"].items() >= {"unreadable": 1, "no tower box": 9}.items()
    assessed = {(row["family"], row["path"][-5]) for row in rows if row["outcome"] != "not assessed"}
    assert not assessed & {("insulator", "W"), ("raindrop", "T")}
    # Each model declines a few in a hundred of its own kind of photo. A wet tower is not of the kind that it knows.
    dry = [row for row in rows if "DJI" in row["path"] and not row["path"].endswith(f"{WET}_W.JPG")]
    cleared = Counter(row["family"] for row in dry if row["outcome"] == "clear")
    assert cleared >= Counter(tower=5, raindrop=6, insulator=6)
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
    changed, confirmed, *others = sorted(labels.rglob("*.xml"))
    write(changed, voc(("insulator", 5, 5, 50, 90), size=(960, 720)))
    assert site("ingest", "insulator", labels, "--split", "test")["splits"]["test"] == before + 1
    assert sum(sample.model_labelled for sample in current_samples(site.workspace, "insulator")) == len(others) + 1
    write(labels / "labels.csv", f"file,confirmed\n{confirmed.stem}.JPG,yes\n")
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


def through_doors(site, family, photo, folder):
    """The line that `predict`, the export and MLflow's model each give for a photo."""
    site("predict", family, photo, "--out", folder / "predicted")
    site("export", family, "--out", folder / "field")
    exported = site.shell(sys.executable, folder / "field/predict.py", photo, "--out", folder / "cleaned").stdout
    (served,) = json.loads(site.shell(sys.executable, "-c", THROUGH_MLFLOW, family, photo).stdout)
    return json.loads((folder / "predicted/predictions.jsonl").read_text()), json.loads(exported), served


def test_one_photo_gives_the_same_boxes_through_every_door(site, tmp_path):
    version = site.history["insulator"].version(1)
    assert version.record.spec["close"]["trusted"] == ["hot end"]
    row = next(
        row
        for row in decode_rows(site.workspace.store.get(version.report.rows))
        if "hot end" in row.values["right_faults"]
    )
    (sample,) = [one for one in current_samples(site.workspace, "insulator") if one.sha256 == row.photo]
    photo = write(tmp_path / "delivery/a.jpg", sample.path(site.workspace.data("insulator")).read_bytes())
    gated = [drawn[1:] for drawn in row.values["drawn"]]

    predicted, exported, served = through_doors(site, "insulator", photo, tmp_path)
    for boxes in (predicted["boxes"], exported["boxes"], json.loads(served["boxes"])):
        assert np.allclose([box["box"] for box in boxes if box["reported"]], gated, atol=0.05)
    site("inspect", photo, "--out", tmp_path / "inspected")
    (feature,) = json.loads((tmp_path / "inspected/findings.geojson").read_text())["features"]
    assert np.allclose([seen["box"] for seen in feature["properties"]["families"]["insulator"]["seen"]], gated)
    # Labelled with what the gate saw, the photo is scored as perfect only if `evaluate` sees the same.
    labels = [(drawn[0].rpartition(" ")[0], *drawn[1:]) for drawn in row.values["drawn"]]
    write(photo.with_suffix(".xml"), voc(*labels, size=(960, 720)))
    metrics = site("evaluate", "insulator", photo.parent)["metrics"]
    assert (metrics["ap"], metrics["precision"], metrics["recall"]) == (1, 1, 1)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_door_declines_a_photo_that_is_unlike_the_training_photos(site, tmp_path, family):
    squares = np.random.default_rng(0).integers(256, size=(12, 16, 3), dtype=np.uint8)
    photo = save(tmp_path / "a.png", Image.fromarray(squares).resize((320, 240), Image.Resampling.NEAREST))
    for line in through_doors(site, family, photo, tmp_path):
        assert not line["assessed"]
        assert line["why"].startswith(UNFAMILIAR)


def test_the_restorer_is_gated_on_the_dry_photos_of_the_other_models(site):
    found = {gate.name: gate.value for gate in site.history["raindrop"].version(1).report.gates}
    assert [found[name] for name in ("false_wet", "false_wet on tower", "false_wet on insulator")] == [0, 0, 0]
