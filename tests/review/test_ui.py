"""`linewarden ui`, with the real servers of Prefect, MLflow and Optuna, in a browser."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass

import httpx
import psutil
import pytest
from playwright.sync_api import expect

from tests.drawing import patches, save, write
from tests.listening import listening
from tests.sites import ENGINEER, REVIEWER, Site

pytestmark = pytest.mark.slow


@dataclass
class Ui:
    site: Site
    process: subprocess.Popen
    urls: dict

    def api(self, path, **body):
        answer = httpx.post(f"{self.urls['prefect']}/api/{path}", json=body, trust_env=False, timeout=60)
        return answer.raise_for_status().json()

    def run_flow(self, name, **parameters):
        (deployment,) = [one for one in self.api("deployments/filter") if one["entrypoint"].endswith(name)]
        run = self.api(f"deployments/{deployment['id']}/create_flow_run", parameters=parameters)
        return self.ended(run["id"])

    def ended(self, run_id):
        chosen = {"id": {"any_": [run_id]}, "state": {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]}}}
        return eventually(lambda: self.api("flow_runs/filter", flow_runs=chosen))[0]["state"]

    def events(self):
        found = self.api("events/filter", filter={"event": {"prefix": ["linewarden."]}})["events"]
        return {event["event"]: event["payload"] for event in found}


def eventually(look):
    deadline = time.monotonic() + 240
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.5)
    return found


def own_server(site, *arguments, **options):
    return site.shell("linewarden", *arguments, PREFECT_API_URL="", **options)


@pytest.fixture(scope="module")
def ui(_ingested, tmp_path_factory):
    """One retrain finished, one diverged and one was killed, each with a temporary server of its own."""
    site = _ingested.copy(tmp_path_factory.mktemp("ui") / "site")
    own_server(site, "retrain", "--trials", 2)
    assert own_server(site, "retrain", "--set", "tiny.modern.rate=1e38", check=False).returncode == 2
    killed = own_server(site, "retrain", "--set", "seed=1", check=False, TINY_DIES_AT="60:3")
    assert killed.returncode == -signal.SIGKILL
    # The project's own packages are on the path, as they are where its other flows run.
    for name in ("flows", "tasks", "models"):
        write(site.root / "project" / name / "__init__.py", "raise SystemExit('a package of the user was imported')")
    path = f"{site.root / 'project'}:{os.environ['PYTHONPATH']}"
    variables = os.environ | {"PREFECT_API_URL": "", "GIT_AUTHOR_EMAIL": REVIEWER, "PYTHONPATH": path}
    command = ["env", "--default-signal=HUP", "linewarden", "ui", "--json"]
    with subprocess.Popen(command, cwd=site.root, env=variables, stdout=subprocess.PIPE) as ui:
        try:
            yield Ui(site, ui, json.loads(b"".join(ui.stdout.readline() for _ in range(6))))
        finally:
            ui.kill()


@pytest.fixture
def page(ui, browser):
    page, elsewhere = browser.new_page(viewport={"width": 1600, "height": 1400}), []

    def only_loopback(route):
        if route.request.url.startswith("http://127.0.0.1:"):
            route.continue_()
        else:
            elsewhere.append(route.request.url)
            route.abort()

    page.route("http*://**", only_loopback)
    page.goto(ui.urls["review"])
    yield page
    assert elsewhere == []


def test_every_address_answers_as_soon_as_it_is_printed(ui):
    for url in ui.urls.values():
        assert httpx.get(url, trust_env=False, follow_redirects=True).status_code == 200


def test_prefects_page_shows_a_failed_retrain_red_and_links_to_the_review(ui, page):
    page.get_by_role("link", name="Prefect").click()
    page.get_by_role("link", name="Runs", exact=True).click()
    for state in ("Stopped", "Crashed", "Completed"):
        expect(page.get_by_text(state, exact=True)).to_have_count(2)
    as_rgb = """badge => {
        const canvas = new OffscreenCanvas(1, 1).getContext("2d");
        canvas.fillStyle = getComputedStyle(badge).color;
        canvas.fillRect(0, 0, 1, 1);
        return [...canvas.getImageData(0, 0, 1, 1).data];
    }"""
    red, green, *_ = page.get_by_text("Stopped", exact=True).first.evaluate(as_rgb)
    assert red > 2 * green
    assert not [task for task in ui.api("task_runs/filter") if task["state"]["type"] in ("RUNNING", "PENDING")]

    (links,) = [artifact for artifact in ui.api("artifacts/filter") if artifact["key"] == "candidate-tiny"]
    page.goto(f"{ui.urls['prefect']}/artifacts/artifact/{links['id']}")
    page.goto(page.get_by_role("link", name="Review tiny 1").get_attribute("href"))
    expect(page.get_by_role("img", name="Tuning plot: history")).to_be_visible()
    page.get_by_role("link", name="Its run in Prefect").click()
    expect(page.get_by_text("tiny 1", exact=True).first).to_be_visible()


def test_mlflows_page_opens_on_runs_and_shows_the_curves(ui, page):
    page.get_by_role("link", name="MLflow").click()
    page.get_by_role("link", name="tiny", exact=True).click()
    expect(page.get_by_role("link", name="tiny 1 modern")).to_be_visible()
    page.goto(ui.urls["review"].partition("?")[0] + "review/tiny/1")
    page.get_by_role("link", name="Its run in MLflow").click()
    page.get_by_role("tab", name="Model metrics").click()
    expect(page.get_by_text("tiny 1 modern (modern/validation)").first).to_be_visible()
    expect(page.locator(".js-plotly-plot path.js-line").first).to_be_attached()
    client = ui.site.mlflow()
    runs = client.search_runs([client.get_experiment_by_name("tiny").experiment_id], "params.recipe = 'modern'")
    assert sorted(run.info.status for run in runs) == ["FAILED", "FINISHED", "KILLED"]


def test_optunas_dashboard_has_the_study(page):
    page.get_by_role("link", name="Optuna").click()
    expect(page.get_by_text("tiny-modern-").first).to_be_visible()


def test_another_sites_page_cannot_reach_prefect(ui):
    for headers in ({"Origin": "http://other.example"}, {"Host": "other.example"}):
        answer = httpx.post(f"{ui.urls['prefect']}/api/deployments/filter", headers=headers, trust_env=False)
        assert answer.status_code == 403


@pytest.mark.skipif(os.geteuid() != 0, reason="Being a second user needs root.")
def test_another_user_of_the_host_cannot_reach_prefect(ui):
    script = (
        "import http.client, encodings.idna, os, sys; os.setuid(65534); c = http.client.HTTPConnection(sys.argv[1]);"
        "c.request('GET', '/api/health'); print(c.getresponse().status)"
    )
    assert ui.site.shell(sys.executable, "-c", script, ui.urls["prefect"].removeprefix("http://")).stdout == "403\n"


def test_a_gate_runs_from_prefects_page(ui, page):
    (deployment,) = [one for one in ui.api("deployments/filter") if one["entrypoint"].endswith("gate_version")]
    page.goto(f"{ui.urls['prefect']}/deployments/deployment/{deployment['id']}/run")
    page.get_by_text("Select", exact=True).first.click()
    page.get_by_role("option", name="tiny").click()
    page.get_by_role("spinbutton").first.fill("1")
    page.get_by_role("button", name="Submit").click()
    (run,) = eventually(lambda: ui.api("flow_runs/filter", deployments={"id": {"any_": [deployment["id"]]}}))
    assert (ui.ended(run["id"])["message"], len(ui.site.history["tiny"].version(1).gates)) == (
        "tiny 1 waits for review.",
        2,
    )


def test_an_automation_acts_on_a_promotion_and_the_other_flows_run(ui, tmp_path):
    with listening() as hook:
        (kind,) = ui.api("block_types/filter", block_types={"slug": {"any_": ["webhook"]}})
        (schema,) = ui.api("block_schemas/filter", block_schemas={"block_type_id": {"any_": [kind["id"]]}})
        block = ui.api(
            "block_documents/",
            name="site",
            block_type_id=kind["id"],
            block_schema_id=schema["id"],
            data={"url": hook.url},
        )
        trigger = {"type": "event", "expect": ["linewarden.model.promoted"], "posture": "Reactive", "threshold": 1}
        action = {
            "type": "call-webhook",
            "block_document_id": block["id"],
            "payload": '{"v": {{ event.payload.version }}}',
        }
        ui.api("automations/", name="deploy", trigger=trigger, actions=[action])
        own_server(ui.site, "approve", "tiny", 1, "--reason", "fine", actor=REVIEWER)
        assert hook.accepted.get(timeout=120) == {"v": 1}

    save(tmp_path / "card/red/a.png")
    write(tmp_path / "card/red/cut.png", b"\x89PNG")
    refused = ui.run_flow("ingest_delivery", actor=ENGINEER, model="tiny", path=str(tmp_path / "card"))
    assert (refused["type"], refused["name"]) == ("FAILED", "Refused")
    inspected = ui.run_flow("inspect_flight", path=str(patches(tmp_path / "flight", 2)), out="findings")
    assert (inspected["name"], (ui.site.root / "findings/report.html").exists()) == ("Completed", True)
    events = eventually(lambda: len(ui.events()) == 3 and ui.events())
    assert "50% of its photos" in events["linewarden.delivery.refused"]["reason"]
    assert events["linewarden.model.challenger"]["version"] == 1


def test_the_servers_end_when_the_terminal_closes(ui):
    servers = psutil.Process(ui.process.pid).children(recursive=True)
    ui.process.send_signal(signal.SIGHUP)
    assert len(servers) >= 4
    assert psutil.wait_procs(servers, timeout=60)[1] == []
