"""Workspaces at each point of their life, built once and copied for each test. All tools in them are the real ones."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from flows.server import prefect_server
from tests.drawing import patches
from tests.releases import RELEASES, Release
from tests.sites import Site, new_site

for name in ("PREFECT_API_URL", "MLFLOW_TRACKING_URI"):
    os.environ.pop(name, None)
# Child processes run this checkout's code, wherever the package was installed from.
os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parents[1]), str(Path(__file__).with_name("plugin"))])
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


@pytest.fixture(scope="session")
def prefect(tmp_path_factory):
    with prefect_server(tmp_path_factory.mktemp("prefect")):
        yield


@pytest.fixture(scope="session")
def delivery(tmp_path_factory):
    return patches(tmp_path_factory.mktemp("deliveries") / "first")


@pytest.fixture(scope="session")
def _ingested(tmp_path_factory, delivery):
    site = new_site(tmp_path_factory.mktemp("sites") / "ingested")
    site("ingest", "tiny", delivery)
    return site


@pytest.fixture(scope="session")
def _trained(prefect, _ingested):
    site = _ingested.copy(_ingested.root.with_name("trained"))
    site("retrain")
    return site


@pytest.fixture(scope="session")
def _contested(_trained):
    site = _trained.copy(_trained.root.with_name("contested"))
    site.approve(1)
    site("retrain", "--set", "seed=1")
    return site


@pytest.fixture
def empty(tmp_path):
    return new_site(tmp_path / "site")


@pytest.fixture
def ingested(_ingested, tmp_path):
    return _ingested.copy(tmp_path / "site")


@pytest.fixture
def trained(_trained, tmp_path):
    """Version 1 is the challenger."""
    return _trained.copy(tmp_path / "site")


@pytest.fixture
def contested(_contested, tmp_path):
    """Version 1 is the champion, and version 2 the challenger."""
    return _contested.copy(tmp_path / "site")


@pytest.fixture
def nowhere(tmp_path):
    return Site(tmp_path)


@pytest.fixture
def new_key(tmp_path):
    if not shutil.which("ssh-keygen"):
        pytest.skip("OpenSSH is not installed, so signatures are not tried.")

    def make(name):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / name], check=True)
        return tmp_path / name, tmp_path / f"{name}.pub"

    return make


@pytest.fixture
def browser():
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed, so no page is tried in a browser.")
    expect.set_options(timeout=60_000)
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    return Release.unpack(RELEASES[-1], tmp_path_factory.mktemp("release"))


@pytest.fixture
def mount(tmp_path):
    """Mounts a small empty disk, or a folder read-only."""
    mounted = []

    def make(name, *arguments):
        (tmp_path / name).mkdir()
        if subprocess.run(["mount", *map(str, arguments), tmp_path / name], capture_output=True).returncode:
            pytest.skip("Mounting needs root.")
        mounted.append(tmp_path / name)
        return tmp_path / name

    yield make
    for folder in mounted:
        subprocess.run(["umount", "--lazy", folder], check=True)
