import json
import shutil
import signal
import socket
import sys

import psutil
import pytest

from models.packs import Pack
from tasks.core.workspace import SHIPPED
from tasks.operations.creation import COPIED
from tests.drawing import patches, save, write
from tests.releases import ROOT
from tests.sites import ENGINEER, REVIEWER, Site


def cached(model):
    return {stage["name"]: stage["cached"] for stage in model["stages"]}


def test_a_retrain_leaves_a_challenger_and_clean_repositories(trained):
    assert trained.standing == (None, 1)
    assert trained.aliases() == {"challenger": 1}
    assert trained.shell("git", "status", "--porcelain").stdout == ""
    assert json.loads(trained.shell("dvc", "status", "--json").stdout) == {"plan": ["always changed"]}


def test_dvc_repro_gives_the_same_weights(trained):
    weights = trained.root / "stages/tiny/modern/weights.safetensors"
    before = weights.read_bytes()
    assert "linewarden stage modern@tiny" in trained.shell("dvc", "repro", "--force").stdout
    assert weights.read_bytes() == before


def test_nothing_new_trains_and_records_nothing(trained):
    entries = len(trained.history.entries)
    (model,) = trained("retrain")["models"]
    assert (model["version"], model["new"], cached(model)) == (1, False, {"prepare": True, "modern": True})
    assert len(trained.history.entries) == entries


def test_a_retrain_that_saw_nothing_new_notices_each_kind_of_change(trained):
    def looked_closely():
        return "all stages are up to date" not in trained.run("retrain").text

    assert [looked_closely(), looked_closely()] == [True, False]
    weights = trained.root / "stages/tiny/modern/weights.safetensors"
    before = weights.read_bytes()
    weights.write_bytes(before[:-1] + b"x")
    assert (looked_closely(), weights.read_bytes()) == (True, before)
    next(trained.root.glob("data/tiny/batches/*/*.png")).unlink()
    assert "1 files are missing" in trained.refused(3, "retrain")


def test_a_setting_changed_during_a_retrain_counts_in_the_next(prefect, ingested, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            "tasks.promotion.candidates._log_report", lambda *_: ingested.edit("params.yaml", "seed: 0", "seed: 5")
        )
        ingested("retrain")
    assert ingested("retrain")["models"][0]["version"] == 2


def test_a_new_policy_only_gates_again(trained):
    trained.edit("gates.yaml", "least_samples: 4,", "least_samples: 400,")
    done = trained.run("retrain")
    (model,) = done.value["models"]
    assert (done.status, model["version"], cached(model)["modern"]) == (4, 1, True)
    assert [gate["name"] for gate in model["gates"] if not gate["passed"]] == ["test size"]
    assert trained.standing == (None, None)
    assert trained.aliases() == {}


def test_new_test_photos_retrain_nothing(trained, tmp_path):
    trained("ingest", "tiny", patches(tmp_path / "more", 3, seed=1), "--split", "test")
    (model,) = trained("retrain")["models"]
    assert (model["version"], cached(model)["modern"]) == (1, True)
    assert len(trained.history["tiny"].versions[1].gates) == 2


def test_flags_last_for_one_run(contested):
    assert contested("lineage", "tiny", 2)["flags"] == {"seed": 1}
    (model,) = contested("retrain")["models"]
    assert (model["version"], cached(model)["modern"]) == (1, True)


def test_the_users_other_changes_are_never_committed(trained):
    (trained.root / "notes.txt").write_text("mine")
    trained.shell("git", "add", "notes.txt")
    (trained.root / "scores/mine.csv").write_text("mine")
    trained.approve(1)
    trained("retrain", "--set", "seed=1")
    assert trained.shell("git", "status", "--porcelain").stdout == "A  notes.txt\n?? scores/mine.csv\n"


def test_a_copy_never_touches_the_original(_trained, trained):
    before = _trained.files()
    trained("retrain", "--set", "seed=2")
    assert _trained.files() == before
    assert all(str(trained.root) in found.source for found in trained.mlflow().search_model_versions())


def test_too_little_data_says_how_much_more(prefect, empty, tmp_path):
    empty("ingest", "tiny", patches(tmp_path / "few", 3), "--split", "train")
    assert "1 more blue in test" in empty.refused(3, "retrain")


def test_a_fifth_of_training_becomes_validation_when_none_is_given(prefect, empty, tmp_path):
    empty("ingest", "tiny", patches(tmp_path / "a", 10), "--split", "train")
    empty("ingest", "tiny", patches(tmp_path / "b", 3, seed=1), "--split", "test")
    empty("retrain")
    assert empty("status")["tiny"]["photos"] == {"train": 16, "val": 4, "test": 6}


def test_files_put_in_by_hand_are_validated_and_never_lost(trained):
    (trained.root / "data/tiny/red").mkdir()
    (trained.root / "data/tiny/red/broken.jpg").write_bytes(b"not a photo")
    assert "was refused" in trained.refused(3, "retrain")
    assert [path.name for path in (trained.root / "inbox").rglob("*.jpg")] == ["broken.jpg"]
    assert trained("retrain")["models"][0]["version"] == 1


@pytest.mark.slow
def test_a_killed_study_goes_on_to_the_same_trials_and_weights(prefect, ingested, tmp_path):
    unbroken = ingested.copy(tmp_path / "unbroken")
    unbroken("retrain", "--trials", 4)
    ingested("retrain", "--trials", 2)
    killed = ingested.shell("linewarden", "retrain", "--trials", 4, check=False, TINY_DIES_AT="12:3")
    assert killed.returncode == -signal.SIGKILL
    (model,) = ingested("retrain", "--trials", 4)["models"]

    ours, theirs = ingested("lineage", "tiny", model["version"]), unbroken("lineage", "tiny", 1)
    assert ours["weights_sha256"] == theirs["weights_sha256"]
    trials = theirs["tuning"]["trials"]
    assert trials[0]["values"] == {"modern.rate": 0.5}
    assert len({trial["values"]["modern.rate"] for trial in trials}) == 4
    client = ingested.mlflow()
    runs = client.search_runs([client.get_experiment_by_name("tiny").experiment_id], "attributes.status = 'FINISHED'")
    children = [float(run.data.params["modern.rate"]) for run in runs if "mlflow.parentRunId" in run.data.tags]
    assert sorted(children) == sorted(trial["values"]["modern.rate"] for trial in trials)


@pytest.mark.slow
def test_a_retrain_starts_and_stops_its_own_server(ingested):
    write(ingested.root / ".linewarden/prefect/prefect.db", "what a killed first start left")
    assert ingested.shell("linewarden", "retrain", PREFECT_API_URL="").stderr.count("Traceback") == 0
    assert ingested.standing == (None, 1)
    assert (ingested.root / ".linewarden/prefect/ready").exists()
    homes = (process.info["environ"] or {} for process in psutil.process_iter(["environ"]))
    assert not [found for found in homes if found.get("PREFECT_HOME", "").startswith(str(ingested.root))]


def test_prediction_names_its_model_and_skips_what_it_cannot_read(trained, delivery, tmp_path):
    photos = tmp_path / "photos"
    save(photos / "a.png")
    (photos / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    assert "no champion" in trained.refused(2, "predict", "tiny", photos, "--out", "found")
    assert trained("predict", "tiny", photos, "--out", "found", "--version", 1)["approved"] is False
    trained.approve(1)
    assert [item["path"] for item in trained("predict", "tiny", photos, "--out", "found")["skipped"]] == ["cut.jpg"]
    text = (trained.root / "found/predictions.jsonl").read_text()
    line, model = json.loads(text), trained("lineage", "--finding", text)
    assert (line["path"], line["approved"], line["model_sha256"]) == ("a.png", True, model["model_sha256"])
    assert (model["authors"], model["approved_by"]) == ([ENGINEER], REVIEWER)
    evaluated = trained("evaluate", "tiny", delivery)
    assert (evaluated["metrics"]["accuracy"], evaluated["learnt_from"]) == (1.0, 34)


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["retrain", "towr"], "Did you mean 'tower'"),
        (["retrain", "--preset", "smok"], "Did you mean 'smoke'"),
        (["retrain", "--set", "tiny.modern.rat=1"], "Did you mean 'rate'"),
        (["retrain", "--set", "tiny.modern.rate"], "KEY=VALUE"),
        (["retrain", "--set", "tower.gan.alpha=5"], "no bearing"),
        (["retrain", "--recipe", "paper"], "tiny: unknown recipe"),
        (["gate", "tiny", 7], "no version 7"),
        (["ingest", "tiny", "nowhere"], "does not exist"),
        (["ingest", "tiny", ".", "--batch", "../up"], "batch name"),
        (["lineage", "--photo", "mistyped.jpg"], "is no file"),
        (["lineage", "tiny", "--at", "yesterday"], "is not a time"),
        (["-C", "nowhere", "status"], "No such file"),
        (["audit", "export", "tiny", 1, "--out", "data"], "data is a folder"),
        (["approve", "tiny", 1, "--reason", "fine", "--key", "mistyped"], "mistyped is no file"),
        (["init", "."], "already has"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(ingested, arguments, says):
    assert says in ingested.refused(2, *arguments)


def test_runs_follow_a_workspace_to_a_shared_mlflow_that_no_other_may_use(trained, _ingested, tmp_path, monkeypatch):
    from mlflow import MlflowClient

    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite:///{tmp_path}/shared.db")
    trained.approve(1)
    shared = MlflowClient(uri, uri)
    assert shared.get_run(shared.get_model_version_by_alias("tiny", "champion").run_id).data.metrics["test_accuracy"]
    assert "tiny 1 is not in this ledger" in _ingested.copy(tmp_path / "other").refused(2, "retrain")


@pytest.mark.slow
def test_mlflow_going_away_loses_no_finished_stage(prefect, ingested, monkeypatch):
    with socket.socket() as closed, monkeypatch.context() as patch:
        closed.bind(("127.0.0.1", 0))
        patch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{closed.getsockname()[1]}")
        patch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        assert "MLflow at http://127.0.0.1" in ingested.refused(6, "retrain")
    (model,) = ingested("retrain")["models"]
    assert (model["version"], cached(model)["modern"]) == (1, True)


@pytest.mark.parametrize(
    ("command", "unwanted"), [("status", "torch prefect mlflow dvc"), ("validate tiny data", "torch prefect")]
)
def test_a_command_loads_only_what_it_needs(ingested, command, unwanted):
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from linewarden.cli import main; main()"
    loaded = ingested.shell(sys.executable, "-c", script, *command.split()).stdout.split()
    assert "linewarden.cli" in loaded
    assert not set(unwanted.split()) & set(loaded)


@pytest.mark.slow
def test_the_checkout_is_a_workspace_that_its_sample_survey_completes(tmp_path):
    checkout = Site(tmp_path)
    for name in (*COPIED, "run.yaml", "tuned.yaml", "data.dvc", ".gitignore"):
        write(tmp_path / name, (SHIPPED / name).read_bytes())
    checkout.shell("git", "init")
    checkout("sample")
    checkout.shell("dvc", "repro", "prepare@tower")
    assert len(Pack(tmp_path / "stages/tower/train.pack")) == checkout("status")["tower"]["photos"]["train"]


def test_what_a_power_cut_leaves_behind_stops_nothing(trained):
    for name in (".git/index.lock", ".linewarden/committing", ".dvc/tmp/rwlock", "dvc.lock"):
        write(trained.root / name, "")
    (model,) = trained("retrain")["models"]
    assert (model["version"], cached(model)) == (1, {"prepare": True, "modern": True})
    trained.approve(1)
    assert trained.shell("git", "status", "--porcelain").stdout == ""


def test_a_folder_whose_name_is_not_utf8_is_evaluated(trained, tmp_path):
    photos = patches(tmp_path / "photos", 1, seed=1)
    (photos / "red/0.png").rename(write(photos / "red/\udcb2/0.png", b""))
    assert trained("evaluate", "tiny", photos, "--version", 1)["samples"] == 2


def test_code_in_a_subfolder_is_part_of_the_digest(nowhere, tmp_path):
    plugin = shutil.copytree(ROOT / "tests/plugin", tmp_path / "plugin")
    script = "import tiny.family, tasks.settings.code as code; print(code.training_digest(tiny.family.Tiny()))"
    digests = set()
    for width in (8, 16):
        write(plugin / "tiny/model/layers/sizes.py", f"WIDTH = {width}")
        digests.add(nowhere.shell(sys.executable, "-c", script, PYTHONPATH=f"{ROOT}:{plugin}").stdout)
    assert len(digests) == 2
