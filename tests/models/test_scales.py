"""Photos of any size, through the steps round a network. The networks here are stand-ins that see plain colours."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage

from models.insulator import inference as detector
from models.raindrop import inference as restorer
from models.raindrop.predictor import choose_wet_share
from tasks.domain.findings import TOWER_CLASSES
from tests.drawing import scene

RED, GREEN = 0, 1
SPEC = SimpleNamespace(
    classes=["broken", "insulator"],
    faults=["broken"],
    side=200,
    threshold=0.95,
    thresholds={"broken": 0.5, "insulator": 0.5},
    close={"patches": 600, "patch": 14, "classes": ["broken"], "trusted": ["broken"]},
)


def see_colours(batch, network=""):
    """Green is an insulator and red a fault. Like a real network, it finds only what is large enough in its view."""
    found = [
        ([x.start, y.start, x.stop, y.stop], channel)
        for channel in ((RED,) if network else (RED, GREEN))
        for y, x in ndimage.find_objects(ndimage.label(batch[0, ..., channel] > 128)[0])
        if y.stop - y.start >= 6
    ]
    boxes = np.array([box for box, _ in found], float).reshape(-1, 4)
    return boxes, np.full(len(found), 0.9), np.array([label for _, label in found], int)


def detect(*rectangles, spec=SPEC):
    pixels = np.zeros((1500, 2000, 3), np.uint8)
    for channel, x0, y0, x1, y1 in rectangles:
        pixels[y0:y1, x0:x1, channel] = 255
    return detector.answer(see_colours, spec, [pixels])[0]


def faults(answer):
    return [found.box for found in answer.boxes if found.label == "broken" and found.reported]


@pytest.mark.parametrize(("x", "y"), [(0, 0), (143, 291), (1400, 1350)])
def test_a_small_fault_on_a_string_is_found_in_the_photos_own_pixels(x, y):
    fault = (x + 300, y + 60, x + 320, y + 80)
    drawn = (GREEN, x, y, x + 600, y + 150), (RED, *fault)
    assert faults(detect(*drawn)) == [pytest.approx(fault, abs=2)]
    assert faults(detect(*drawn, spec=SimpleNamespace(**vars(SPEC) | {"close": None}))) == []


def test_a_fault_that_two_close_looks_and_the_first_see_is_found_once():
    strings = (GREEN, 0, 100, 1900, 400), (GREEN, 0, 430, 1900, 730)
    assert len(faults(detect(*strings, (RED, 800, 370, 890, 460)))) == 1


def test_a_fault_away_from_all_strings_stays():
    answer = detect((GREEN, 0, 0, 600, 150), (RED, 1000, 1000, 1200, 1200))
    assert faults(answer) == [pytest.approx((1000, 1000, 1200, 1200), abs=10)]


def test_a_photo_is_clear_only_if_an_insulator_was_seen():
    assert detect().why == "no insulator seen"
    assert detect((GREEN, 0, 0, 600, 150)).why == ""
    hot_spots = SimpleNamespace(classes=["hot"], side=200, threshold=0.5)
    assert detect(spec=hot_spots).why == ""


def test_an_export_knows_the_same_tower_classes():
    assert set(detector.TOWER_CLASSES) == set(TOWER_CLASSES)


def test_a_large_photo_is_corrected_at_the_learnt_scale_and_keeps_its_detail():
    pixels, shown = np.asarray(scene(0, (900, 600))) // 2, []

    def brighten(batch):
        shown.append(batch.shape[2])
        return [batch + np.uint8(20)]

    (cleaned,) = restorer.answer(brighten, SimpleNamespace(side=304), [pixels])
    assert (shown, cleaned.share, cleaned.wet) == ([304], 1, True)
    assert np.array_equal(cleaned.picture, pixels + 20)


def test_the_wet_limit_lies_above_the_dry_validation_photos():
    assert 0.03 < choose_wet_share(dry=[0.01, 0.02, 0.03], wet=[0.08, 0.1, 0.2]) < 0.08
    assert choose_wet_share(dry=[0.05, 0.1], wet=[0.02, 0.09]) > 0.1
