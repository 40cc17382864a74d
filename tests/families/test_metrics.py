"""Our metrics against the field's reference code."""

from types import SimpleNamespace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from skimage.color import rgb2ycbcr
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from sklearn.metrics import average_precision_score, roc_auc_score

from tasks.domain.samples import CROWD, DIFFICULT, Box, IgnoredBox
from tasks.families import family_named
from tasks.families.insulator import scores as insulator_scores
from tasks.families.raindrop.quality import psnr, ssim
from tasks.families.raindrop.synthetic import with_drops
from tests.drawing import scene


def test_auc_and_ap_equal_scikit_learns_with_ties():
    random = np.random.default_rng(0)
    truth = random.random(300) < 0.3
    scores = (random.normal(size=300) + truth).round(1)
    rows = [{"truth": label, "score": score} for label, score in zip(truth, scores, strict=True)]
    assert family_named("tower").metric("auc", rows) == pytest.approx(roc_auc_score(truth, scores))
    assert family_named("tower").metric("ap", rows) == pytest.approx(average_precision_score(truth, scores))


@pytest.mark.parametrize("size", [(160, 120), (60, 1100)])
def test_psnr_and_ssim_equal_scikit_images(size):
    clean = np.asarray(scene(0, size))
    rainy = with_drops(clean, 0)
    lumas = [rgb2ycbcr(picture)[..., 0] for picture in (clean, rainy)]
    window = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
    assert psnr(rainy, clean) == pytest.approx(peak_signal_noise_ratio(*lumas, data_range=255))
    assert ssim(rainy, clean) == pytest.approx(structural_similarity(*lumas, data_range=255, **window))


@pytest.mark.parametrize("crowds_a_photo", [0, 2])
def test_ap_equals_pycocotools(crowds_a_photo):
    random, rows, annotations, results = np.random.default_rng(0), [], [], []
    for photo in range(1, 41):
        true = [(int(random.integers(1, 4)), random.uniform(20, 90, 4)) for _ in range(random.integers(0, 5))]
        found = [(c, box + random.normal(0, 3, 4)) for c, box in true * 2 if random.random() < 0.7]
        found += [(int(random.integers(1, 5)), random.uniform(20, 90, 4)) for _ in range(random.integers(0, 3))]
        scores = np.sort(random.random(len(found)))[::-1]
        for category, box in true:
            about = {"id": len(annotations) + 1, "area": box[2] * box[3], "iscrowd": 0}
            annotations.append({"image_id": photo, "category_id": category, "bbox": list(box), **about})
        ignored = []
        for category in random.integers(1, 5, crowds_a_photo).tolist():
            box = random.uniform([10, 10, 60, 60], [60, 60, 140, 140])
            about = {"id": len(annotations) + 1, "area": box[2] * box[3], "iscrowd": 1}
            annotations.append({"image_id": photo, "category_id": category, "bbox": list(box), **about})
            ignored.append(IgnoredBox(Box(str(category), *box[:2], *(box[:2] + box[2:])), CROWD))
        detections = []
        for (category, box), score in zip(found, scores, strict=True):
            results.append({"image_id": photo, "category_id": category, "bbox": list(box), "score": score})
            corners = [*box[:2], *(box[:2] + box[2:])]
            detections.append(SimpleNamespace(label=str(category), score=score, box=corners, reported=score > 0.5))
        boxes = [Box(str(category), *box[:2], *(box[:2] + box[2:])) for category, box in true]
        rows.append(insulator_scores.score_photo(boxes, detections, ignored).values)

    reference = COCO()
    ids = {"images": [{"id": n} for n in range(1, 41)], "categories": [{"id": n} for n in range(1, 5)]}
    reference.dataset = {"info": {}, "annotations": annotations, **ids}
    reference.createIndex()
    judge = COCOeval(reference, reference.loadRes(results), "bbox")
    judge.evaluate(), judge.accumulate(), judge.summarize()
    assert [insulator_scores.metric(name, rows) for name in ("ap", "ap50")] == pytest.approx(judge.stats[:2])
    assert insulator_scores.details(rows)["ap50: class 1"] == pytest.approx(
        judge.eval["precision"][0, :, 0, 0, 2].mean()
    )


def test_difficult_boxes_follow_the_rule_of_pascal_voc():
    true = [Box("a", 0, 0, 100, 100), Box("a", 500, 0, 600, 100)]
    difficult = [IgnoredBox(Box("a", left, 0, left + 100, 100), DIFFICULT) for left in (200, 520)]
    found = [
        ("a", [200, 0, 300, 100]),  # Ignored, however often it is found.
        ("a", [205, 0, 300, 100]),
        ("a", [518, 0, 618, 100]),  # Ignored: it fits a true box, but the difficult one better.
        ("a", [210, 10, 230, 30]),  # False: lying inside is enough only for a crowd.
        ("a", [0, 0, 100, 100]),
        ("b", [200, 0, 300, 100]),  # False: another class.
    ]
    detections = [
        SimpleNamespace(label=label, box=box, score=0.9 - rank / 10, reported=True)
        for rank, (label, box) in enumerate(found)
    ]
    rows = [insulator_scores.score_photo(true, detections, difficult).values]
    metrics = [insulator_scores.metric(name, rows) for name in ("precision", "recall", "ap50")]
    assert metrics == pytest.approx([1 / 3, 1 / 2, 0.5 * 51 / 101])
    assert family_named("insulator").caption(rows[0]) == "found 1 of 2, with 2 false"
