import numpy as np
import pytest
from PIL import Image

from tasks.intake.measures import measure
from tasks.intake.photos import DEEP_SCALING, PhotoError, decode
from tests.drawing import exif, save, scene, write

STORED = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}
"""For each EXIF orientation, the transposition that takes the upright picture to the stored one."""


@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "webp"])
@pytest.mark.parametrize("orientation", STORED)
def test_every_orientation_comes_upright(tmp_path, orientation, suffix):
    path = save(tmp_path / f"a.{suffix}", scene().transpose(STORED[orientation]), exif=exif(orientation))
    photo = decode(path)
    assert (photo.width, photo.height, photo.orientation) == (160, 120, orientation)
    assert np.abs(photo.pixels.astype(int) - scene()).mean() < 8
    assert (decode(path, at_least=40).width, decode(path, at_least=40).height) == (160, 120)


@pytest.mark.parametrize(
    ("mode", "kind"), [("CMYK", "JPEG"), ("L", "JPEG"), ("P", "PNG"), ("RGBA", "PNG"), ("LA", "PNG")]
)
def test_colour_modes_keep_their_brightness(tmp_path, mode, kind):
    path = save(tmp_path / "a.jpg", scene().convert(mode), format=kind)
    assert measure(decode(path).image).brightness == pytest.approx(measure(scene()).brightness, abs=2)


@pytest.mark.parametrize(("kind", "suffix"), [("<u2", "png"), ("<u2", "tiff"), (">u2", "tiff"), ("<f4", "tiff")])
def test_deep_infrared_is_stretched_in_spite_of_dead_pixels(tmp_path, kind, suffix):
    values = (7000 + np.asarray(scene().convert("L"), int) * 2).astype(kind)
    values[0, 0], values[5, 5] = 0, 65535
    photo = decode(save(tmp_path / f"a.{suffix}", Image.fromarray(values)))
    assert photo.scaling == DEEP_SCALING
    assert measure(photo.image).contrast > 25


def test_a_dji_file_with_a_preview_gives_its_main_picture(tmp_path):
    path = save(tmp_path / "a.JPG", format="MPO", save_all=True, append_images=[scene(1, (80, 60))])
    assert decode(path).image.size == (160, 120)


def test_position_and_time_are_read(tmp_path):
    photo = decode(save(tmp_path / "a.jpg", exif=exif(position=(-33.5, -70.25), taken="1970:01:02 00:00:01")))
    assert (photo.position, photo.taken, photo.camera) == ((-33.5, -70.25), 86401, "DJI FC6310")
    assert decode(save(tmp_path / "b.jpg", exif=exif(position=(0, 0)))).position is None


@pytest.mark.parametrize("suffix", ["jpg", "png"])
@pytest.mark.parametrize("at_least", [None, 40])
def test_half_a_file_is_no_photo(tmp_path, suffix, at_least):
    content = save(tmp_path / f"a.{suffix}").read_bytes()
    with pytest.raises(PhotoError, match="cut short"):
        decode(content[: len(content) // 2], at_least)


def test_the_pixel_limit_is_refused_from_the_header(tmp_path):
    header = bytearray(save(tmp_path / "a.bmp").read_bytes()[:60])
    header[18:26] = (15_000).to_bytes(4, "little") * 2
    with pytest.raises(PhotoError, match="200 megapixels"):
        decode(write(tmp_path / "a.bmp", bytes(header)))
