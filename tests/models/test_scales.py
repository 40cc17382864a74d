import numpy as np
import pytest
from models.insulator.tiling import detect_at_scale, windows
from models.raindrop.scaling import Cleaning
from scipy import ndimage

from models.insulator.inference import Detection, rescale
from tests.drawing import scene


def see_squares(pixels):
    """A detector that, like a real one, finds only what is large enough in its own scaled view."""
    small, factors = rescale(pixels, 200)
    spots = [s for s in ndimage.find_objects(ndimage.label(small[..., 0] > 128)[0]) if s[0].stop - s[0].start >= 8]
    return [
        Detection("x", 0.9, (np.array([x.start, y.start, x.stop, y.stop]) / factors).tolist(), True) for y, x in spots
    ]


@pytest.mark.parametrize("corner", [(0, 0), (143, 291), (1000, 740), (1984, 1484)])
def test_a_small_fault_anywhere_and_a_large_one_are_each_found_once(corner):
    pixels, (x, y) = np.zeros((1500, 2000, 3), np.uint8), corner
    pixels[y : y + 16, x : x + 16] = pixels[800:1300, 200:900] = 255
    found = sorted(detection.box for detection in detect_at_scale(see_squares, pixels, training_side=200))
    assert np.allclose(found, sorted([[x, y, x + 16, y + 16], [200, 800, 900, 1300]]), atol=10)


def test_a_photo_of_the_learnt_size_has_no_tiles():
    assert list(windows(700, 500, training_side=640)) == [(0, 0, 700, 500)]


def test_a_large_photo_is_corrected_at_the_learnt_scale_and_keeps_its_detail():
    pixels = np.asarray(scene(0, (900, 600))) // 2
    cleaning = Cleaning(lambda small: small + np.uint8(20), pixels, training_side=300)
    assert cleaning.share == 1
    assert np.array_equal(cleaning.applied(), pixels + 20)
