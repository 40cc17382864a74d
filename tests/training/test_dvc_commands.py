"""DVC's own commands on a workspace."""

import json
import os
import shutil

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
    contested.git("config", "user.name", "x")
    contested.git("config", "user.email", "x@example.org")
    contested.shell("dvc", "exp", "run", "-S", "seed=7")
    params = json.loads(contested.shell("dvc", "params", "diff", "--json").stdout)
    assert params["plan.yaml"]["tiny.modern.seed"]["new"] == params["params.yaml"]["seed"]["new"] == 7
    assert weights.read_bytes() != before
