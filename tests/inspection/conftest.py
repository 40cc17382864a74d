"""The real families as champions. They are barely trained: these tests are about files, not about what is found."""

import os
import shutil
from types import SimpleNamespace

import pytest

from models.raindrop import inference
from tasks.operations.survey.flight import render_flight
from tasks.operations.survey.sample import render
from tests.sites import REVIEWER, new_site

OPEN_GATES = """
format: 1
tower: {floors: {auc: 0}, margin: 1, least_samples: 1, least_groups: 1, latency_ms: 60000}
raindrop: {floors: {psnr: 0}, margin: 1, least_samples: 1, least_groups: 1, latency_ms: 60000}
insulator: {floors: {ap50: 0}, margin: 1, least_samples: 1, least_groups: 1, latency_ms: 60000}
"""
KNOWS_ALL_INFRARED = "insulator.modern.familiarity_deviations=10"


@pytest.fixture(scope="session")
def _champions(prefect, tmp_path_factory):
    folder = tmp_path_factory.mktemp("champions")
    site = new_site(folder / "site")
    (site.root / "gates.yaml").write_text(OPEN_GATES)
    site.shell("git", "-c", "user.name=a", "-c", "user.email=a@example.org", "commit", "-am", "Open the gates")
    counts = {"tower": 30, "raindrop": 14, "insulator": 40}
    for family, count in counts.items():
        site("ingest", family, render(family, folder / family, count))
    site("retrain", "--preset", "smoke", "--recipe", "modern", "--trials", 0, "--set", KNOWS_ALL_INFRARED)
    for family in counts:
        site("approve", family, 1, "--reason", "first model", actor=REVIEWER)
    return site


@pytest.fixture
def site(_champions):
    """Shared by all tests, which only add uses of its models to its ledger."""
    return _champions


@pytest.fixture(scope="session")
def _cards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cards")
    for seed in (1, 2):
        render_flight(folder / str(seed), seed)
        for file in (folder / str(seed)).rglob("DJI_000[4-8]*"):
            file.unlink()
    return folder


@pytest.fixture
def card(_cards, tmp_path):
    """Three towers, each with a visible photo, its box, and an infrared photo."""
    return shutil.copytree(_cards / "1", tmp_path / "card")


@pytest.fixture
def other_card(_cards, tmp_path):
    """Other photos under the same names."""
    return shutil.copytree(_cards / "2", tmp_path / "other" / "card")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def all_wet(monkeypatch):
    """Every visible photo is cleaned, whatever the restorer learnt."""
    restore = inference._restore
    monkeypatch.setattr(
        inference, "_restore", lambda run, spec, photo: restore(run, SimpleNamespace(wet_share=0), photo)
    )


@pytest.fixture
def as_user(site):
    """Run a command in a process for which file permissions hold, as they do not for root."""
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    return lambda *arguments: site.shell(*prefix, "linewarden", *arguments, "--json", check=False)
