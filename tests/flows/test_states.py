"""What Prefect is told of a run."""

import json
import os
import socket

import httpx

from tests.drawing import patches, save
from tests.sites import ENGINEER, REVIEWER


def from_prefect(kind, **body):
    return httpx.post(f"{os.environ['PREFECT_API_URL']}/{kind}/filter", json=body, trust_env=False, timeout=60).json()


def last_runs(count):
    runs = from_prefect("flow_runs", sort="START_TIME_DESC", limit=count)
    return {run["name"]: (run["state"]["type"], run["state"]["name"]) for run in runs}


def test_each_outcome_of_a_retrain_has_a_state_of_its_own(trained, tmp_path):
    trained("retrain")
    assert last_runs(2) == dict.fromkeys(("retrain tiny", "tiny"), ("COMPLETED", "Unchanged"))
    trained.refused(4, "retrain", "--set", "tiny.modern.contrary=true")
    assert last_runs(2) == dict.fromkeys(("retrain tiny", "tiny 2"), ("FAILED", "GatesFailed"))
    trained("ingest", "tower", save(tmp_path / "one/normal/a.jpg").parents[1])
    trained.refused(3, "retrain", "--set", "seed=1")
    assert last_runs(3) == {
        "retrain tower, tiny": ("FAILED", "Stopped"),
        "tower": ("FAILED", "Stopped"),
        "tiny 3": ("COMPLETED", "Completed"),
    }
    (run,) = from_prefect("flow_runs", sort="START_TIME_DESC", limit=1)
    assert set(run["tags"]) == {"linewarden", "site", "tiny"}
    artifacts = {one["key"]: one["data"] for one in from_prefect("artifacts", flow_runs={"id": {"any_": [run["id"]]}})}
    assert (artifacts.keys(), artifacts["progress-tiny"]) == ({"progress-tiny", "gates-tiny", "candidate-tiny"}, 100)
    assert trained("lineage", "tiny", 3)["mlflow_run"] in artifacts["candidate-tiny"]


def test_a_bug_fails_the_run_with_its_traceback(trained, monkeypatch):
    from flows.requested import requested_retrain

    monkeypatch.setattr("flows.retrain.cached_result", lambda *_: 1 / 0)
    state = requested_retrain(ENGINEER, root=str(trained.root), return_state=True)
    assert (state.name, "ZeroDivisionError" in state.message) == ("Failed", True)


def test_the_requested_flows_end_as_their_commands_do(trained, delivery, tmp_path):
    from flows import requested

    def state(flow, *arguments, **options):
        return flow(*arguments, **options, root=str(trained.root), return_state=True).name

    assert state(requested.validate_delivery, "tiny", str(delivery)) == "Completed"
    assert state(requested.validate_delivery, "insulator", str(delivery)) == "Refused"
    assert state(requested.ingest_delivery, ENGINEER, "tiny", str(delivery)) == "Unchanged"
    assert state(requested.ingest_delivery, ENGINEER, "tiny", "nowhere") == "Stopped"
    assert state(requested.ingest_delivery, ENGINEER, "tiny", str(patches(tmp_path / "more", 2, 1))) == "Completed"
    assert state(requested.requested_retrain, " ") == "Stopped"
    assert state(requested.requested_retrain, ENGINEER, flags={"tiny.modern.contrary": True}) == "GatesFailed"
    assert state(requested.gate_version, ENGINEER, "tiny", 2) == "GatesFailed"


def test_an_event_waits_while_prefect_is_away(trained, monkeypatch):
    with socket.socket() as closed, monkeypatch.context() as patch:
        closed.bind(("127.0.0.1", 0))
        patch.setenv("PREFECT_API_URL", f"http://127.0.0.1:{closed.getsockname()[1]}/api")
        done = trained.run("approve", "tiny", 1, "--reason", "fine", actor=REVIEWER)
    (waiting,) = (trained.root / ".linewarden/events").iterdir()
    assert (done.status, "did not take an event" in done.text) == (0, True)
    assert json.loads(waiting.read_bytes())[0]["event"] == "linewarden.model.promoted"
    trained("retrain")
    assert not waiting.exists()
