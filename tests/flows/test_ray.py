"""A real cluster on this host. Its nodes note each file that they open, and one is killed in the midst of its work."""

import json
import os
import subprocess
import time

import psutil
import pytest

from tasks.operations.survey.flight import render_flight
from tests.drawing import patches, write
from tests.sites import REVIEWER, new_site

pytestmark = pytest.mark.servers
WATCHER = """
import os, pathlib, sys, time
def watch(event, arguments):
    if event == "open" and str(arguments[0]).startswith(os.environ["FORBIDDEN"]):
        os.write(log, f"read {arguments[0]}\\n".encode())
    if event == "tempfile.mkdtemp" and sys._getframe(3).f_code.co_name == "run_on_node":
        os.write(log, f"job {os.environ['NODE']} {os.environ.get('CUDA_VISIBLE_DEVICES')}\\n".encode())
        # The doomed node never ends its job, and the other waits until that one has begun, so no race decides.
        while os.environ["NODE"] == "doomed" or (b"expect" in seen() and b"job doomed" not in seen()):
            time.sleep(0.05)
seen = pathlib.Path(os.environ["NODE_LOG"]).read_bytes
log = os.open(os.environ["NODE_LOG"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
sys.addaudithook(watch)
"""


class Nodes:
    def __init__(self, folder, forbidden):
        from ray.cluster_utils import Cluster

        write(folder / "sitecustomize.py", WATCHER)
        self.log, self._forbidden, self._folder = write(folder / "log", ""), forbidden, folder
        self.cluster = Cluster()
        self.add("head", num_cpus=0, include_dashboard=False)

    def add(self, name, **resources):
        variables = {"NODE": name, "NODE_LOG": str(self.log), "FORBIDDEN": str(self._forbidden)}
        variables["PYTHONPATH"] = f"{self._folder}{os.pathsep}{os.environ['PYTHONPATH']}"
        with pytest.MonkeyPatch.context() as patch:
            for key, value in variables.items():
                patch.setenv(key, value)
            return self.cluster.add_node(node_ip_address="127.0.0.1", object_store_memory=2**28, **resources)

    def jobs(self):
        lines = self.log.read_text().splitlines()
        assert not [line for line in lines if line.startswith("read")]
        return [line.split()[1:] for line in lines if line.startswith("job")]

    def command(self, site, *arguments, doomed=None):
        """If a node is `doomed`, it and all its processes are killed as soon as it has begun an errand."""
        variables = {"RAY_ADDRESS": self.cluster.address, "PREFECT_API_URL": os.environ["TEAM_PREFECT"]}
        variables |= {"GIT_AUTHOR_EMAIL": "engineer@example.org", "PREFECT_HOME": str(self._folder / "prefect")}
        command = ["linewarden", "--json", *map(str, arguments)]
        write(self.log, "expect a failure\n" if doomed else "")
        with subprocess.Popen(command, cwd=site.root, env=os.environ | variables, stdout=subprocess.PIPE) as running:
            while doomed and running.poll() is None and "doomed" not in [node for node, _ in self.jobs()]:
                time.sleep(0.01)
            if doomed:
                assert running.poll() is None
                raylet = psutil.Process(doomed.all_processes["raylet"][0].process.pid)
                for process in (*raylet.children(recursive=True), raylet):
                    process.kill()
            value = json.loads(running.communicate(timeout=400)[0])
        assert running.returncode == 0, value
        return value


@pytest.fixture
def nodes(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("RAY_worker_niceness", "0")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    nodes = Nodes(tmp_path_factory.mktemp("nodes"), tmp_path)
    yield nodes
    nodes.cluster.shutdown()


def test_no_trial_is_lost_or_doubled_when_a_node_dies(ingested, nodes, tmp_path):
    twin = ingested.copy(tmp_path / "twin")
    nodes.add("lasting", num_cpus=1, num_gpus=1)
    doomed = nodes.add("doomed", num_cpus=1, num_gpus=1)
    nodes.command(ingested, "retrain", "--trials", 3, doomed=doomed)
    assert {gpu for _, gpu in nodes.jobs()} == {"0"}
    assert sorted(node for node, _ in nodes.jobs()) == ["doomed", "lasting", "lasting", "lasting"]
    twin.shell("linewarden", "retrain", "--trials", 3)
    ours, theirs = (site("lineage", "tiny", 1)["tuning"]["trials"] for site in (ingested, twin))
    assert [trial["values"] for trial in ours] == [trial["values"] for trial in theirs]
    assert ours[:2] == theirs[:2]


def test_no_photo_is_lost_or_doubled_when_a_node_dies(trained, nodes, tmp_path):
    write(trained.root / "tasks.py", "raise SystemExit('a module of the user was imported')")
    write((photos := patches(tmp_path / "photos", 600)) / "red/cut.png", b"\x89PNG")
    nodes.add("lasting", num_cpus=1)
    doomed = nodes.add("doomed", num_cpus=1)
    done = nodes.command(trained, "predict", "tiny", photos, "--version", 1, "--out", tmp_path / "far", doomed=doomed)
    trained.shell("linewarden", "predict", "tiny", photos, "--version", 1, "--out", tmp_path / "near")
    assert (done["photos"], len(nodes.jobs())) == (1200, 6)
    for name in ("predictions.jsonl", "skipped.jsonl"):
        assert (tmp_path / "far" / name).read_bytes() == (tmp_path / "near" / name).read_bytes()


def test_a_flight_inspected_on_the_cluster_gives_the_local_findings(prefect, nodes, tmp_path):
    site = new_site(tmp_path / "site")
    site("sample")
    site("retrain", "tower", "raindrop", "--preset", "demo", "--recipe", "modern", "--trials", 0)
    for family in ("tower", "raindrop"):
        site("approve", family, 1, "--reason", "first model", actor=REVIEWER)
    render_flight(tmp_path / "flight")
    nodes.add("lasting", num_cpus=1)
    nodes.command(site, "inspect", tmp_path / "flight", "--out", tmp_path / "far")
    site.shell("linewarden", "inspect", tmp_path / "flight", "--out", tmp_path / "near")
    far, near = (
        {
            path.relative_to(out): path.read_bytes()
            for path in out.rglob("*")
            if path.is_file() and path.suffix != ".html"
        }
        for out in (tmp_path / "far", tmp_path / "near")
    )
    assert (far == near, len(nodes.jobs()), any("cleaned" in path.parts for path in far)) == (True, 1, True)
