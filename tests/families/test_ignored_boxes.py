"""Crowds and difficult boxes, from the label file through the manifest to the losses."""

import io
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

from models.insulator.batches import Scenes, Truth
from models.insulator.config import Prepare
from models.insulator.predictor import InsulatorPredictor
from models.insulator.spec import InsulatorSpec
from models.insulator.validation import Seen, matched
from models.packs import Pack, write_pack
from models.run import Run
from tasks.datasets.versions import current_samples
from tasks.domain.samples import Box, Sample
from tasks.families import family_named
from tasks.formats.manifest import decode_manifest, encode_manifest, split_digest
from tests.drawing import save, voc, write
from tests.formats.test_boxes import BOX, CLASSES, ROW, coco, labelme, lay_out

OTHER = ("insulator", 120, 80, 150, 110)


def difficult_voc(*others):
    return voc(BOX, *others).replace("</name>", "</name><difficult>1</difficult>", 1)


def crowd_coco():
    content = coco(("Insulator", *BOX[1:]))
    content["annotations"][0]["iscrowd"] = 1
    return content


def difficult_labelme():
    content = labelme()
    content["shapes"][0]["flags"] = {"difficult": True}
    return content


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"a.xml": difficult_voc()}, "difficult"),
        ({"all.json": crowd_coco()}, "crowd"),
        ({"a.json": difficult_labelme()}, "difficult"),
        ({"a.xml": difficult_voc(), "a.txt": ROW, **CLASSES}, "difficult"),
        ({"a.xml": difficult_voc(), "a.txt": "", **CLASSES}, "difficult"),
    ],
)
def test_a_flagged_box_is_no_example_of_its_class(tmp_path, files, reason):
    reading = lay_out(tmp_path, {"a.jpg": None, **files})["a.jpg"]
    assert (reading.faults, family_named("insulator").labels(reading.sample)) == ({}, [])
    assert reading.sample.ignored == ((BOX, reason),)


def test_only_a_manifest_with_ignored_boxes_needs_format_2(tmp_path):
    plain = Sample(source="a.jpg", sha256="0" * 64, split="test", boxes=(Box("insulator", 30.0, 20.0, 110.0, 70.0),))
    flagged = lay_out(tmp_path, {"a.jpg": None, "a.xml": difficult_voc(OTHER)})["a.jpg"].sample
    for samples, stamp in (([plain], b"1"), ([plain, flagged], b"2")):
        content = encode_manifest(samples)
        assert pq.read_schema(io.BytesIO(content)).metadata[b"format"] == stamp
        assert decode_manifest(content) == samples
    assert split_digest([plain], "test") == "4d05fc494b6a7939286d7f5b450f7c4b823c6f26c1b482369d16b615d8cc2847"


def test_a_flag_that_comes_later_is_a_correction(empty, tmp_path):
    save(tmp_path / "d/a.jpg")
    for labels in (voc(BOX, OTHER), difficult_voc(OTHER)):
        write(tmp_path / "d/a.xml", labels)
        empty("ingest", "insulator", tmp_path / "d")
    assert empty("validate", "insulator", tmp_path / "d")["files"][0]["ignored"] == [
        {"label": BOX[0], "box": list(BOX[1:]), "reason": "difficult"}
    ]
    (sample,) = current_samples(empty.workspace, "insulator")
    assert (sample.boxes, sample.ignored) == ((OTHER,), ((BOX, "difficult"),))


@pytest.fixture
def pack(tmp_path):
    sample = lay_out(tmp_path, {"a.jpg": None, "a.xml": difficult_voc(OTHER)})["a.jpg"].sample
    arrays = family_named("insulator").pack(sample, tmp_path, ["insulator"], Prepare(side=160))
    write_pack(tmp_path / "pack", arrays, ["insulator"])
    return Pack(tmp_path / "pack")


def test_the_threshold_is_chosen_without_ignored_boxes(pack):
    found = [SimpleNamespace(label=BOX[0], box=box[1:], score=score) for box, score in ((BOX, 0.9), (OTHER, 0.6))]
    scores, hits, true_count = matched([Seen(pack[0], found, (120, 160))], BOX[0], 0, 0.5)
    assert (scores.tolist(), hits.tolist(), true_count) == ([0.6], [True], 1)


def test_an_ignored_box_moves_with_its_picture(pack):
    flagged = dict(pack[0])
    ordinary = {"picture": flagged["picture"], "boxes": flagged["ignored_boxes"], "labels": np.array([0])}
    batches = []
    for sample in (flagged, ordinary):
        torch.manual_seed(0)
        batches.append(Scenes([sample], reshaped=True).batch(Run(), 0, 8)[1])
    for ours, expected in zip(*batches, strict=True):
        assert torch.equal(ours.ignored.boxes, expected.boxes)


def detector(recipe):
    torch.manual_seed(0)
    paper = {"blocks": 2, "proposals": 16, "anchor_sizes": [[16, 32]], "anchor_ratios": [1.0]}
    backbone = "densenet121.ra_in1k" if recipe == "paper" else "resnet18.tv_in1k"
    spec = InsulatorSpec(recipe=recipe, classes=["a", "b"], backbone=backbone, width=16, **paper)
    return InsulatorPredictor(spec).network.train()


def only_a_crowd(*corners):
    crowd = Truth(torch.tensor([corners], dtype=torch.float32), torch.tensor([0]))
    return Truth(torch.zeros(0, 4), torch.zeros(0, dtype=torch.int64), crowd)


def test_the_centre_detector_is_not_taught_that_a_crowd_is_background():
    network = detector("modern")
    network.losses(torch.rand(1, 3, 64, 64), [only_a_crowd(0, 0, 64, 64)])["score"].backward()
    assert (network.score.bias.grad != 0).tolist() == [False, True]


@pytest.mark.parametrize("right", [32, 64])
def test_the_rcnn_is_not_taught_that_a_crowd_is_background(right):
    network = detector("paper")
    anchors = torch.tensor([[4.0, 4, 20, 20], [70, 4, 86, 20]])
    target = {"boxes": torch.zeros(0, 4), "ignored": torch.tensor([[0.0, 0, right, 64]])}
    assert network.detector.rpn.assign_targets_to_anchors([anchors], [target])[0][0].tolist() == [-1, 0]
    shown = []
    network.detector.roi_heads.register_forward_pre_hook(lambda _, inputs: shown.extend(inputs[1][0]))
    losses = network.losses(torch.rand(1, 3, 64, 64), [only_a_crowd(0, 0, right, 64)])
    assert all(loss.isfinite() for loss in losses.values())
    assert shown
    assert not any(0 <= (box[0] + box[2]) / 2 < right for box in shown)
