"""The gates on what a detector would report, under the policy of a new workspace."""

from dataclasses import replace

import pytest

from models.insulator.inference import Detection, Detections
from tasks.core.workspace import SHIPPED
from tasks.domain.samples import Box, Sample
from tasks.evaluation.scoring import Row, metrics_of
from tasks.promotion import gates
from tasks.promotion.decision_gates import Pairing, against_versions
from tasks.settings.models import model_named
from tasks.settings.policy import load_policy, missing_bounds

MODEL = model_named("insulator")
FAMILY = MODEL.family
POLICY = load_policy(SHIPPED).of("insulator")
STRING, DEFECT = Box("insulator", 0, 0, 300, 100), Box("defect", 10, 10, 50, 50)
PHOTOS = [Sample(source="", group=str(number), boxes=(STRING, DEFECT)) for number in range(100)]


def scored(defect_scores, photos=PHOTOS, alarms=0, declined=0):
    """The rows of a model with perfect boxes and one threshold of 0.6. Its false alarms are on the first photos."""
    rows = []
    for number, (sample, score) in enumerate(zip(photos, defect_scores, strict=True)):
        scores = {"insulator": 0.95, "defect": score}
        boxes = [Detection(b.label, scores[b.label], list(b.corners), scores[b.label] >= 0.6) for b in sample.boxes]
        boxes += [Detection("defect", 0.61, [200, 10, 240, 50], True)] * (number < alarms)
        (row,) = FAMILY.score(sample, [], [Detections(boxes, ["defect"])], None)
        rows.append(Row(str(number), 0, sample.group, [], row.loss, row.values | {"declined": number < declined}))
    return rows


def judged(rows, photos=PHOTOS):
    groups = gates.class_groups(FAMILY, photos, [])
    found = [*gates.metric_gates(FAMILY, rows, metrics_of(FAMILY, rows), POLICY, groups)]
    return {gate.name: gate for gate in (*found, gates.class_size_gate(groups, POLICY))}


def failed(found):
    return [gate.name for gate in found if not gate.passed]


def finding(count):
    return [0.9] * count + [0.2] * (len(PHOTOS) - count)


def test_a_model_that_ranks_perfectly_and_reports_no_defect_fails():
    found = judged(scored(finding(0)))
    assert found["ap50"].value == 1
    assert failed(found.values()) == ["fault_recall: class defect"]
    assert failed(judged(scored(finding(100))).values()) == []


def test_false_alarms_are_counted_for_each_photo():
    found = judged(scored(finding(100), alarms=60))
    assert (failed(found.values()), found["false_alarms"].value) == (["false_alarms"], 0.6)


def test_the_faults_of_a_declined_photo_are_missed_but_it_is_not_clear():
    metrics = metrics_of(FAMILY, scored(finding(90), declined=20))
    assert (metrics["fault_recall"], metrics["false_clear"], metrics["declined"]) == (0.7, 0.1, 0.2)


def test_two_faults_on_one_tower_are_too_few():
    photos = [replace(PHOTOS[0], group="a")] * 2 + [replace(sample, boxes=(STRING,)) for sample in PHOTOS[2:]]
    found = judged(scored(finding(100), photos), photos)
    assert failed(found.values()) == ["class size"]
    assert "defect 1, insulator 99" in found["class size"].reason
    assert found["fault_recall: class defect"].interval is None


@pytest.mark.parametrize(("groups", "lowest"), [(5, 0.75), (100, 0.98)])
def test_a_perfect_score_has_an_interval_as_wide_as_its_groups_demand(groups, lowest):
    found = judged(scored([0.9] * groups, PHOTOS[:groups]), PHOTOS[:groups])
    assert found["fault_recall: class defect"].interval == pytest.approx((lowest, 1), abs=0.01)


@pytest.mark.parametrize(
    ("candidate", "champion", "failures"),
    [
        (scored(finding(86)), scored(finding(99)), ["fault_recall: class defect against the champion"]),
        (scored(finding(97)), scored(finding(99)), []),
        (scored(finding(99), alarms=30), scored(finding(99)), ["false_alarms against the champion"]),
        (scored(finding(99), alarms=30), scored(finding(0)), []),
    ],
    ids=["recall falls", "within the margin", "more false alarms", "a champion that finds nothing"],
)
def test_decisions_are_held_against_the_champions(candidate, champion, failures):
    assert failed(against_versions(FAMILY, "champion", [Pairing(1, candidate, champion)], POLICY)) == failures


def test_an_older_policy_is_told_what_it_lacks():
    assert missing_bounds(MODEL, POLICY.model_dump()) is None
    advice = missing_bounds(MODEL, {"floors": {"ap50": 0.85}, "ceilings": {}})
    assert "`fault_recall: 0.8` to its floors and `false_alarms: 0.5, declined: 0.05` to its ceilings" in advice
