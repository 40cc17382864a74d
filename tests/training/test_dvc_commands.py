"""DVC's own commands on a workspace."""

import csv
import json
import os
import shutil

import pytest

from tasks.core.errors import UsageError
from tasks.versioning import repository
from tests.releases import ROOT
from tests.sites import Site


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
    as_a_person(contested)
    contested.shell("dvc", "exp", "run", "-S", "seed=7")
    params = json.loads(contested.shell("dvc", "params", "diff", "--json").stdout)
    assert params["plan.yaml"]["tiny.modern.seed"]["new"] == params["params.yaml"]["seed"]["new"] == 7
    assert weights.read_bytes() != before


def as_a_person(site):
    site.git("config", "user.name", "x")
    site.git("config", "user.email", "x@example.org")


def test_metrics_and_plots_differ_between_versions_and_have_no_test_figure(contested):
    changes = json.loads(contested.shell("dvc", "metrics", "diff", "tiny-v1", "tiny-v2", "--all", "--json").stdout)
    losses = [contested("lineage", "tiny", number)["validation"]["modern"]["loss"] for number in (1, 2)]
    assert [changes["scores/tiny-modern.json"]["val_loss"][side] for side in ("old", "new")] == losses
    assert all(name.startswith("val_") for name in changes["scores/tiny-modern.json"])
    plots = json.loads(contested.shell("dvc", "plots", "diff", "tiny-v1", "tiny-v2", "--json").stdout)["data"]
    (loss,) = plots["scores/tiny-modern/modern-loss.csv"]
    assert (loss["revisions"], len(loss["content"]["data"]["values"])) == (["tiny-v1", "tiny-v2"], 120)
    assert "scores/tiny-modern/modern-validation.csv" in plots


@pytest.mark.slow
def test_an_applied_experiment_registers_without_training_or_tuning(trained):
    as_a_person(trained)
    trained.edit("params.yaml", "trials: auto", "trials: 2")
    trained.git("commit", "-am", "Tune by default")
    trained.shell("dvc", "exp", "run", "--temp", "--name", "seven", "-S", "seed=7")
    table = csv.DictReader(trained.shell("dvc", "exp", "show", "--csv").stdout.splitlines())
    (row,) = [row for row in table if row["Experiment"] == "seven"]
    trained.shell("dvc", "exp", "apply", "seven")
    (model,) = trained("retrain")["models"]
    assert (model["version"], [stage["cached"] for stage in model["stages"]]) == (2, [True, True])
    lineage = trained("lineage", "tiny", 2)
    assert (lineage["seed"], lineage["tuning"]) == (7, None)
    assert lineage["validation"]["modern"]["loss"] == pytest.approx(float(row["val_loss"]))
    assert len(trained.mlflow().get_metric_history(lineage["mlflow_run"], "modern/loss")) == 60
    assert trained("retrain")["models"][0]["version"] == 2
    trained.edit("params.yaml", "seed: 7", "seed: 8")
    assert "trial 2 of 2" in trained.run("retrain").text


def test_a_clone_with_only_dvc_pull_is_told_what_it_lacks(trained, tmp_path):
    trained.shell("dvc", "remote", "add", "--default", "mine", tmp_path / "remote")
    trained.git("commit", "-am", "Add a remote")
    trained.shell("dvc", "push")
    trained.git("clone", trained.root, tmp_path / "clone")
    clone = Site(tmp_path / "clone")
    clone.shell("dvc", "pull")
    for command in (["status"], ["retrain"], ["audit", "verify"]):
        assert "`git clone` and `dvc pull` do not carry" in clone.run(*command).value["error"]
    assert "val_accuracy" in clone.shell("dvc", "metrics", "show").stdout


@pytest.mark.parametrize(
    ("address", "plugin"), [("gs://bucket/site", "dvc-gs"), ("webdavs://127.0.0.1/a", "dvc-webdav")]
)
def test_a_missing_remote_plugin_is_named(empty, address, plugin):
    repository.set_remote(empty.root, address, None)
    with pytest.raises(UsageError, match=f"pip install {plugin}`"):
        repository.remote(empty.root)
