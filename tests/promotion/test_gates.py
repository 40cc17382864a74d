from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from models.insulator.inference import Detections
from tasks.core.workspace import SHIPPED
from tasks.datasets.grouping.groups import regroup
from tasks.domain.samples import Box, Sample
from tasks.evaluation.bootstrap import compare
from tasks.evaluation.leakage import leaked
from tasks.evaluation.scoring import Row, metrics_of
from tasks.evaluation.slices import slices
from tasks.families import family_named
from tasks.promotion import gates
from tasks.settings.policy import load_policy
from tests.datasets.flights import METRE, corridor, flown, orbits
from tests.datasets.test_groups import placed, sample
from tests.drawing import scene


def tower_case(random, number, flaw):
    score = float(np.clip(0.2 + 0.6 * (number % 2) + random.normal(0, 0.02 + flaw / 2), 0.01, 0.99))
    return (
        Sample(source="", label=("normal", "anomalous")[number % 2]),
        [],
        [SimpleNamespace(score=score, anomalous=score > 0.5)],
    )


def raindrop_case(random, number, flaw):
    clean = np.asarray(scene(number, (32, 32)))
    cleaned = (clean + random.normal(0, 4 + 4 * flaw, clean.shape)).clip(0, 255).astype(np.uint8)
    return (
        Sample(source=""),
        [clean // 2, clean],
        [SimpleNamespace(picture=cleaned, wet=True), SimpleNamespace(picture=clean, wet=False)],
    )


def insulator_case(random, number, flaw):
    box = (np.array([10, 10, 50, 50]) + random.normal(0, 0.5 + 14 * flaw)).tolist()
    found = SimpleNamespace(label="insulator", score=random.random(), box=box, reported=True)
    return Sample(source="", boxes=(Box("insulator", 10, 10, 50, 50),)), [], [Detections([found])]


CASES = {"tower": tower_case, "raindrop": raindrop_case, "insulator": insulator_case}


def rows(name, flaw=0.0, seed=0):
    random, family = np.random.default_rng(seed), family_named(name)
    scored = [family.score(*CASES[name](random, number, flaw), None)[0] for number in range(60)]
    return [Row(str(n), 0, str(n // 2), [f"side={'ab'[n < 10]}"], s.loss, s.values) for n, s in enumerate(scored)]


@pytest.mark.parametrize("name", CASES)
def test_each_family_stops_a_worse_candidate_and_passes_an_equal_one(name):
    family, margin = family_named(name), load_policy(SHIPPED).of(name).margin

    def verdict(candidate, champion):
        return compare(lambda drawn: family.metric(family.primary, drawn), candidate, champion, margin).verdict

    assert verdict(rows(name, 1), rows(name)) == "worse"
    assert verdict(rows(name), rows(name, 1)) == "better"
    assert verdict(rows(name, seed=1), rows(name)) in ("no worse", "better")
    assert verdict(rows(name)[:2], rows(name)[:2]) == "inconclusive"


def test_a_metric_that_cannot_be_measured_fails():
    tower, only_normal = family_named("tower"), rows("tower")[::2]
    policy = load_policy(SHIPPED).of("tower")
    found = gates.metric_gates(tower, only_normal, metrics_of(tower, only_normal), policy, {"normal": 30})
    assert {gate.name: gate.passed for gate in found} == {
        "auc": False,
        "ap": False,
        "recall": False,
        "false_alarms": True,
        "declined": True,
    }


def test_a_slice_gates_only_when_named_and_fails_when_absent():
    parts = slices(family_named("tower"), rows("tower"), [])
    assert [(part.name, part.groups) for part in parts] == [("side=a", 25), ("side=b", 5)]
    floors = {"side=b": {"auc": 0.9}, "side=c": {"auc": 0.9}}
    assert [gate.passed for gate in gates.slice_gates(parts, floors)] == [True, False]


def test_a_near_copy_in_training_is_a_leak():
    test = [sample("a"), sample("b"), sample("c")]
    learnt = [sample("a"), sample("x", fingerprint=bytes([test[1].fingerprint[0] ^ 7]) + test[1].fingerprint[1:])]
    assert leaked(test, learnt) == {test[0].sha256, test[1].sha256}
    assert not gates.leakage_gate(test, learnt).passed
    assert gates.leakage_gate(test[2:], learnt).passed


def leakage(samples):
    return gates.leakage_gate([s for s in samples if s.split == "test"], [s for s in samples if s.split != "test"])


@pytest.mark.parametrize(
    ("learnt", "near", "far", "evidence"),
    [
        ({"asset": "t1"}, {"asset": "t1"}, {"asset": "t2"}, "tower id"),
        ({"position": (40, 116)}, {"position": (40 + 25 * METRE, 116)}, {"position": (40.002, 116)}, "place"),
        ({"taken": 0}, {"taken": 180}, {"taken": 3600}, "time"),
    ],
)
def test_a_shared_id_place_or_time_is_a_leak(learnt, near, far, evidence):
    test, learnt = [sample("near", **near), sample("far", **far)], [sample("learnt", **learnt)]
    assert leaked(test, learnt) == {test[0].sha256}
    assert f"1 by {evidence}" in gates.leakage_gate(test, learnt).reason


def test_orbits_that_were_split_fail_until_they_are_regrouped():
    flight = flown(orbits(40, 25), noise=1.5)
    thirds = [
        replace(s, group=str(n // 4), split="test" if n % 12 < 4 or n < 60 else "train") for n, s in enumerate(flight)
    ]
    gate = leakage(thirds)
    assert not gate.passed
    assert "140 by place. `linewarden retrain` regroups" in gate.reason
    mended = regroup(thirds)
    assert [s.split for s in mended] == ["test"] * 60 + ["train"] * 420
    assert leakage(mended).passed


@pytest.mark.parametrize(
    "samples",
    [
        flown(corridor(400), noise=1.5),
        flown(corridor(400) + corridor(400, side=30)[::-1], noise=1.5),
        flown(orbits(30, 20, span=50), noise=1.5),
        flown(orbits(30, transit=15), noise=1.5, order="name"),
        [sample(str(t), taken=t) for t in range(0, 2000, 2)],
        [sample(str(n), asset=f"t{n}", position=(40, 116), taken=n) for n in range(20)],
    ],
    ids=["corridor", "there and back", "close poles", "transit", "steady series", "named towers"],
)
def test_what_intake_split_passes(samples):
    stored, _ = placed([], samples)
    assert any(s.split == "test" for s in stored)
    assert leakage(stored).passed


def test_the_gate_says_what_it_could_not_check():
    test = [sample("a"), sample("b", taken=0), sample("c", taken=9999, position=(40, 116))]
    gate = gates.leakage_gate(test, [sample("d", asset="t1")])
    assert gate.passed
    assert "Of 3 test photos, 2 lack a position, 1 a time and 3 a tower id" in gate.reason
    assert "across a cut in a line" in leakage(placed([], flown(corridor()))[0]).reason
