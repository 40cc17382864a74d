import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from tasks.domain import photos
from tasks.domain.photos import DEEP_SCALING, FALSE_COLOUR, GREY, VISIBLE, PhotoError, decode
from tasks.intake.measures import measure
from tasks.operations.survey.strings import render_photo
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


def png_16_bit(values):
    """Pillow cannot write 16-bit colours."""
    height, width, channels = values.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    chunks = (b"IHDR" + header, b"IDAT" + rows, b"IEND")
    framed = (struct.pack(f">I{len(chunk)}sI", len(chunk) - 4, chunk, zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def tiff(values, **options):
    content = io.BytesIO()
    tifffile.imwrite(content, values, photometric="rgb" if values.ndim == 3 else "minisblack", **options)
    return content.getvalue()


def celsius(rise=40):
    """A background of 10 to 20 degrees, an insulator of 30, and on it a spot of 12 x 12 pixels."""
    values = np.tile(np.linspace(10, 20, 640, dtype=np.float32), (512, 1))
    values[200:300, 200:400] = 30
    values[240:252, 300:312] = 30 + rise
    return values


def counts(rise=40):
    return ((celsius(rise) + 273) * 25).round().astype(np.uint16)


SPOT, INSULATOR, BACKGROUND = (245, 305), (210, 210), (400, 639)


def greys(content):
    pixels = decode(content).pixels[..., 0]
    return [int(pixels[place]) for place in (SPOT, INSULATOR, BACKGROUND)]


DEEP_FILES = {
    "grey": lambda: tiff(counts()),
    "degrees": lambda: tiff(celsius()),
    "degrees, big-endian and compressed": lambda: tiff(celsius(), byteorder=">", compression="zlib"),
    "signed, big-endian and compressed": lambda: tiff(counts().astype("i2"), byteorder=">", compression="zlib"),
    "rgb png": lambda: png_16_bit(np.dstack([counts()] * 3)),
    "rgba png": lambda: png_16_bit(np.dstack([counts()] * 3 + [np.full((512, 640), 65535)])),
    "grey and alpha png": lambda: png_16_bit(np.dstack([counts(), np.full((512, 640), 65535)])),
    "rgb tiff": lambda: tiff(np.dstack([counts()] * 3), rowsperstrip=100),
    "rgb tiff, big-endian": lambda: tiff(np.dstack([counts()] * 3), byteorder=">"),
    "rgb tiff, compressed": lambda: tiff(np.dstack([counts()] * 3), byteorder=">", compression="zlib"),
    "rgb tiff, turned": lambda: tiff(np.dstack([np.rot90(counts())] * 3), extratags=[(274, "H", 1, 6)]),
}


@pytest.mark.parametrize("make", DEEP_FILES.values(), ids=DEEP_FILES)
def test_a_small_hot_spot_stands_out_from_its_insulator(make):
    assert greys(make()) == pytest.approx([255, 128, 64], abs=1)
    assert decode(make()).kind == GREY


@pytest.mark.parametrize(("rise", "expected"), [(5, [255, 204, 102]), (500, [255, 128, 64])])
def test_the_stretch_is_linear_until_a_spot_would_take_half_of_the_greys(rise, expected):
    assert greys(tiff(celsius(rise))) == pytest.approx(expected, abs=1)


@pytest.mark.parametrize(
    ("make", "where", "value"),
    [
        *((celsius, np.s_[:100], value) for value in (np.nan, -9999, -3.4e38, np.inf)),
        (counts, np.s_[:100], 0),
        (counts, np.s_[5, 5], 65535),
        (counts, np.s_[5, 5], 50000),
        (counts, np.s_[:, 5], 50000),
    ],
)
def test_no_data_and_dead_pixels_change_no_other_pixel(make, where, value):
    values = make(5)
    values[where] = value
    assert greys(tiff(values)) == pytest.approx([255, 204, 102], abs=1)


def test_a_hot_spot_does_not_make_its_picture_count_as_blurred():
    values = np.array(scene(0, (640, 512)).convert("F"))
    without = measure(decode(tiff(values)).image).sharpness
    values[240:246, 300:306] = 450
    assert measure(decode(tiff(values)).image).sharpness == pytest.approx(without, rel=0.1)


def test_full_scale_is_white_unless_the_file_calls_it_no_data():
    values = counts(5)
    values[:100] = 65535
    declared = tiff(values, extratags=[(42113, "s", 0, "65535")])
    assert (decode(declared).pixels[0, 0, 0], decode(tiff(values)).pixels[0, 0, 0]) == (0, 255)
    assert greys(declared) == pytest.approx([255, 204, 102], abs=1)
    assert greys(tiff(values)) == pytest.approx([191, 153, 76], abs=1)


def test_16_bit_colours_stay_colours():
    colours = np.asarray(scene()).astype(np.uint16)
    colours[:10] = 0
    colours[-10:] = 255
    for gain in (16, 257):
        photo = decode(png_16_bit(colours * gain))
        assert np.array_equal(photo.pixels, colours)
        assert photo.kind == VISIBLE


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_16_bit_planes_are_refused_and_not_misread(compression):
    with pytest.raises(PhotoError, match="separate planes"):
        decode(tiff(np.stack([counts()] * 3), planarconfig="separate", compression=compression))


def test_a_large_picture_is_the_same_in_strips_and_reduced(monkeypatch):
    whole = decode(tiff(counts())).image
    monkeypatch.setattr(photos, "STRIP_PIXELS", 640 * 41)
    monkeypatch.setattr(photos, "LARGE_PIXELS", 1000)
    reduced = decode(tiff(counts()), at_least=200)
    assert (reduced.width, reduced.height) == (640, 512)
    assert np.abs(reduced.pixels.astype(int) - whole.reduce(3)).max() <= 1


PEAK_MEMORY = """
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tasks.domain.photos import decode
list(ThreadPoolExecutor(3).map(lambda _: decode(Path(sys.argv[1]), at_least=500), range(3)))
print(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_three_large_pictures_take_little_more_memory_than_the_pixels_of_one(tmp_path):
    path = save(tmp_path / "a.png", Image.new("I;16", (7200, 7200), 7000), compress_level=1)
    kilobytes = subprocess.run([sys.executable, "-c", PEAK_MEMORY, path], capture_output=True, check=True).stdout
    assert int(kilobytes) < 300_000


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


def test_kinds_of_picture(tmp_path):
    pictures = {
        VISIBLE: scene(),
        GREY: scene().convert("L"),
        FALSE_COLOUR: render_photo(np.random.default_rng(0), "V", True)[0],
    }
    assert [decode(save(tmp_path / "a.jpg", picture)).kind for picture in pictures.values()] == list(pictures)
