"""What MLflow shows of training, while it goes on and afterwards."""

import base64
import json
import socket
import subprocess
import time

import httpx
import psutil
import pytest

from models import training
from tasks.registry import live
from tests.drawing import save


def runs(site, query=""):
    client = site.mlflow()
    return client.search_runs([client.get_experiment_by_name("tiny").experiment_id], query)


def test_a_run_is_live_while_its_stage_trains_and_lasts_as_long(trained, monkeypatch):
    descend, steps, seen = training.descend, [], []

    def watching(*arguments):
        steps.append(time.time())
        deadline = time.monotonic() + 60
        while len(steps) == 30 and not seen and time.monotonic() < deadline:
            seen.extend(runs(trained, "attributes.status = 'RUNNING' and metrics.`modern/loss` > 0"))
        descend(*arguments)

    monkeypatch.setattr(live, "SEND_SECONDS", 0.05)
    monkeypatch.setattr(training, "descend", watching)
    trained("retrain", "--set", "seed=1")
    (during,) = seen
    assert (during.data.params["modern.steps"], during.inputs.dataset_inputs[0].dataset.name) == ("60", "tiny")
    client = trained.mlflow()
    run = client.get_run(during.info.run_id)
    assert (run.info.run_name, run.info.status) == ("tiny 2 modern", "FINISHED")
    assert run.info.start_time <= 1000 * steps[0] < 1000 * steps[-1] <= run.info.end_time
    assert "system/cpu_utilization_percentage" in run.data.metrics
    counts = [len(client.get_metric_history(run.info.run_id, f"modern/{name}")) for name in ("loss", "validation")]
    assert counts == [60, 10]


def test_ctrl_c_leaves_a_killed_run(trained, monkeypatch):
    from tasks.settings.models import model_named
    from tasks.training.recipe_runs import RecipeRun

    with pytest.raises(KeyboardInterrupt), RecipeRun(trained.workspace, model_named("tiny"), "modern", "") as run:
        run.follow("modern")("loss", 1, 0.5)
        raise KeyboardInterrupt
    (killed,) = runs(trained, "attributes.status = 'KILLED'")
    assert killed.data.metrics["modern/loss"] == 0.5


def test_a_logged_model_has_its_data_and_metrics_and_follows_the_workspace(trained, tmp_path, monkeypatch):
    from mlflow import MlflowClient

    def check(client):
        version = client.get_model_version("tiny", 1)
        (output,) = client.get_run(version.run_id).outputs.model_outputs
        model = client.get_logged_model(output.model_id)
        digests = {metric.key: metric.dataset_digest for metric in model.metrics}
        assert digests["val_accuracy"] == digests["test_accuracy"] == trained("lineage", "tiny", 1)["data_version"]
        assert (model.name, model.params["modern.rate"], version.source) == ("tiny-1", "0.5", model.artifact_location)

    check(trained.mlflow())
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite:///{tmp_path}/shared.db")
    trained.approve(1)
    check(MlflowClient(uri, uri))


def test_lineage_and_mlflow_name_one_data_version_after_another_models_ingest(trained, tmp_path):
    trained("ingest", "tower", save(tmp_path / "one/normal/a.jpg").parents[1])
    trained("retrain", "tiny", "--set", "seed=1")
    lineage = trained("lineage", "tiny", 2)
    (used,) = trained.mlflow().get_run(lineage["mlflow_run"]).inputs.dataset_inputs
    assert used.dataset.digest == lineage["data_version"]


@pytest.mark.slow
def test_mlflow_serves_the_champion_as_the_manual_says(trained, delivery, tmp_path, monkeypatch):
    trained.approve(1)
    trained("predict", "tiny", delivery / "red/0.png", "--out", tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{trained.root}/.linewarden/mlflow.db")
    command = f"mlflow models serve --model-uri models:/tiny@champion --env-manager local --port {port}"
    photo = base64.b64encode((delivery / "red/0.png").read_bytes()).decode()
    (example,) = trained.root.glob(".linewarden/artifacts/tiny/models/*/artifacts/serving_input_example.json")
    with subprocess.Popen(command.split(), cwd=tmp_path) as server:
        try:
            transport = httpx.HTTPTransport(retries=9)
            with httpx.Client(
                base_url=f"http://127.0.0.1:{port}", transport=transport, trust_env=False, timeout=120
            ) as web:
                bodies = {"dataframe_records": [{"photo": photo}]}, json.loads(example.read_bytes())
                ours, of_example = (web.post("/invocations", json=body).json()["predictions"][0] for body in bodies)
        finally:
            for process in (*psutil.Process(server.pid).children(recursive=True), server):
                process.kill()
    assert ours["score"] == pytest.approx(json.loads((tmp_path / "predictions.jsonl").read_text())["score"], abs=1e-5)
    assert 0 < of_example["score"] < 1
