"""The one decoder, for validation, training and prediction.

A copy travels with each MLflow model and each export, so this module imports only Pillow and NumPy.
"""

import io
import math
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, PngImagePlugin, TiffImagePlugin, UnidentifiedImageError

MOST_PIXELS = 200_000_000
LARGE_PIXELS = 50_000_000
"""Pictures with more pixels are decoded one at a time."""
VISIBLE, FALSE_COLOUR, GREY = "visible", "false-colour infrared", "grey infrared"
INFRARED = "infrared"
INFRARED_XMP = (b"InfraredCamera", b"LWIR")
STRIP_PIXELS = 2**20
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
DEEP_MODES = ("I", "I;16", "I;16L", "I;16B", "I;16N", "F")
PERCENTILES = (0.5, 99.9)
DEEP_SCALING = f"percentile {PERCENTILES[0]} to the peak of each picture"
STRETCHED = "stretched"
"""The key in a decoded image's `info` that says whether it was a deep picture."""
NO_DATA = (-99999, -32768, -32767, -9999, -999)
FULL_SCALE = (9999, 16383, 32767, 65535)
"""Each of these means either no data or a saturated sensor."""
LARGEST_VALUE = 1e30
GDAL_NO_DATA_TAG = 42113
NATIVE_RAW_MODES = {"F;32BF": "F;32NF", "I;16BS": "I;16NS", "I;32BS": "I;32NS"}

SAVING: dict[str, dict[str, int]] = {
    "JPEG": {"quality": 95, "subsampling": 0},
    "WEBP": {"lossless": True},
    "PNG": {"compress_level": 1},
}

Image.MAX_IMAGE_PIXELS = MOST_PIXELS
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")
_large_picture = threading.RLock()

Rows = Callable[[int, int], np.ndarray]
"""Gives a deep picture's values from a top row to before a bottom row, as floats with NaN for no data."""


class PhotoError(ValueError):
    """Says why a file is no usable photo; the caller names the file."""


@dataclass(frozen=True)
class Photo:
    """A decoded photo, with what its camera recorded."""

    image: Image.Image
    """Upright RGB, perhaps at a reduced size."""
    width: int
    height: int
    """Of the upright photo at full size."""
    format: str
    orientation: int
    """EXIF's code for how the stored picture was turned upright."""
    scaling: str
    """How a picture of more than 8 bits was brought to 8, or empty."""
    camera: str
    taken: float | None
    """Seconds on the camera's own clock."""
    position: tuple[float, float] | None
    """Latitude and longitude."""
    exif: bytes
    """As it should be written with the upright picture."""
    sensor: str = ""
    """`visible` or `infrared` if the camera's own tags say so, and else empty."""

    @property
    def pixels(self) -> np.ndarray:
        return np.asarray(self.image)

    @cached_property
    def kind(self) -> str:
        """Visible, false-colour infrared or grey infrared, by the camera's tags or else as its colours suggest.

        Iron and rainbow palettes paint most of a scene in violets, deep blues and flames.
        """
        if self.sensor == VISIBLE:
            return VISIBLE
        colours = np.asarray(self.image.resize((64, 64), Image.Resampling.NEAREST)).astype(np.int16)
        red, green, blue = colours.reshape(-1, 3).T
        if np.abs(red - green).mean() + np.abs(blue - green).mean() < 1:
            return GREY
        violet = (np.minimum(red, blue) - green > 15) | (blue > 2 * green + 30)
        flame = (red > 170) & (red - blue > 140)
        lit = np.maximum(red, blue) > 40
        painted = 2 * ((violet | flame) & lit).sum() > lit.sum()
        return FALSE_COLOUR if painted or self.sensor == INFRARED else VISIBLE

    def with_pixels(self, pixels: np.ndarray) -> "Photo":
        """Return the same photo after a change such as cleaning. It keeps its kind."""
        changed = replace(self, image=Image.fromarray(pixels))
        vars(changed)["kind"] = self.kind
        return changed


@dataclass(frozen=True)
class _Levels:
    """A deep picture is black at `low` and white at `peak`. Only its hottest pixels lie above `high`."""

    low: float
    high: float
    peak: float

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Linear, unless that would leave all below `high` less than half of the greys: then the rest is compressed."""
        above_low = np.nan_to_num(values, nan=self.low).clip(self.low, self.peak) - self.low
        body = self.high - self.low
        whole = self.peak - self.low
        if 0 < 2 * body < whole:
            tail = np.log(np.maximum(above_low / body, 1)) / math.log(whole / body)
            shares = (np.minimum(above_low / body, 1) + tail) / 2
        else:
            shares = above_low / (whole or 1)
        return (shares * 255).round().astype(np.uint8)


def decode(source: Path | bytes, at_least: int | None = None) -> Photo:
    """Decode a file or its bytes, or raise `PhotoError` with the cause.

    With `at_least`, a JPEG or a large picture comes at a reduced size whose longer side has at least so many pixels.
    """
    too_large = f"it has more than the limit of {MOST_PIXELS // 10**6} megapixels"
    try:
        with _open(source) as image:
            if image.width * image.height > MOST_PIXELS:
                raise PhotoError(too_large)
            return _read(source, image, at_least)
    except PhotoError:
        raise
    except Image.DecompressionBombError as error:
        raise PhotoError(too_large) from error
    except UnidentifiedImageError as error:
        raise PhotoError("it is empty, or not a JPEG, PNG, TIFF, BMP or WebP picture") from error
    except Exception as error:  # Pillow's decoders raise many kinds on damaged bytes.
        raise PhotoError(f"it is damaged, cut short or unreadable ({error})") from error


def read_sensor(path: Path) -> str:
    """Return `Photo.sensor` of a file that is known to decode, from its header alone."""
    with _open(path) as image:
        return _sensor(image, image.getexif())


def alone_if_large(content: bytes) -> AbstractContextManager[object]:
    """A context for work on a photo at full size. If the photo is large, no other large one is decoded meanwhile."""
    try:
        with _open(content) as image:
            return _turn_for(image)
    except Exception:  # `decode` says what is wrong with it.
        return nullcontext()


def encode(picture: np.ndarray, original: Photo, name: str) -> bytes:
    """A changed photo as the type that `name` has, with the original's EXIF, GPS, XMP and colour profile."""
    kind = Image.registered_extensions().get(Path(name).suffix.lower(), "JPEG").replace("MPO", "JPEG")
    kept = {key: original.image.info[key] for key in ("icc_profile", "xmp") if original.image.info.get(key)}
    if kind == "PNG" and "xmp" in kept:
        kept["pnginfo"] = PngImagePlugin.PngInfo()
        kept["pnginfo"].add_itxt("XML:com.adobe.xmp", kept["xmp"])
    encoded = io.BytesIO()
    Image.fromarray(picture).save(encoded, kind, exif=original.exif, **kept, **SAVING.get(kind, {}))
    return encoded.getvalue()


def _open(source: Path | bytes) -> ImageFile.ImageFile:
    return Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=FORMATS)


def _is_large(image: Image.Image) -> bool:
    return image.width * image.height > LARGE_PIXELS


def _turn_for(image: Image.Image) -> AbstractContextManager[object]:
    if not _is_large(image):
        return nullcontext()
    # glibc keeps freed blocks of Pillow's usual size for the thread that had them, and returns larger ones at once.
    Image.core.set_block_size(2**26)
    return _large_picture


def _read(source: Path | bytes, image: ImageFile.ImageFile, at_least: int | None) -> Photo:
    stored = image.size
    turn = _turn_for(image)
    if at_least and at_least < max(stored):
        image.draft(None, (max(stored[0] * at_least // max(stored), 1), max(stored[1] * at_least // max(stored), 1)))
    reduced = image.size != stored
    raw_mode = _raw_mode(image)
    # libtiff gives numbers in this machine's byte order, and Pillow would swap these once more.
    if raw_mode in NATIVE_RAW_MODES and image.tile[0].codec_name == "libtiff":
        _set_raw_mode(image, NATIVE_RAW_MODES[raw_mode])
    # A progressive JPEG needs the memory of its full size, even to be decoded at a reduced one.
    with turn if image.info.get("progressive") else _turn_for(image):
        exif = image.getexif()
        orientation = next((code for code in range(2, 9) if code == exif.get(ExifTags.Base.Orientation)), 1)
        facts = _camera(exif), _taken(exif), _position(exif)
        sensor = _sensor(image, exif)
        kept = _portable_exif(exif) if image.format == "TIFF" else b""
        ImageOps.exif_transpose(image, in_place=True)
        width, height = (stored[::-1] if orientation > 4 else stored) if reduced else image.size
        factor = max(max(image.size) // at_least, 1) if at_least and _is_large(image) else 1
        rgb, scaling = _as_rgb(source, image, raw_mode, factor)
        # The next large picture must find this one's memory free.
        image.close()
    kept = kept or image.info.get("exif", b"")
    rgb.info = {key: value for key, value in image.info.items() if key != "transparency"}
    rgb.info[STRETCHED] = bool(scaling)
    if image.mode not in ("RGB", "RGBA", "P"):
        rgb.info.pop("icc_profile", None)
    return Photo(rgb, width, height, image.format or "", orientation, scaling, *facts, kept, sensor)


def _strips(image: Image.Image, multiple: int = 1) -> Iterator[tuple[int, int]]:
    """Tops and bottoms of strips, which keep the copies of a large picture small."""
    step = max(STRIP_PIXELS // image.width // multiple, 1) * multiple
    return ((top, min(top + step, image.height)) for top in range(0, image.height, step))


def _strip(image: Image.Image, top: int, bottom: int) -> Image.Image:
    return image.crop((0, top, image.width, bottom))


def _as_rgb(source: Path | bytes, image: Image.Image, raw_mode: str, factor: int) -> tuple[Image.Image, str]:
    """A loaded picture in 8 bits and reduced by a factor, and how it was scaled."""
    rows = _deep_rows(source, image, raw_mode)
    if not rows and factor == 1:
        return image.convert("RGB"), ""
    levels = _levels(image, rows) if rows else None
    rgb = Image.new("RGB", (math.ceil(image.width / factor), math.ceil(image.height / factor)))
    for top, bottom in _strips(image, factor):
        strip = Image.fromarray(levels.apply(rows(top, bottom))) if rows and levels else _strip(image, top, bottom)
        rgb.paste(strip.convert("RGB").reduce(factor), (0, top // factor))
    return rgb, DEEP_SCALING if rows else ""


def _raw_mode(image: ImageFile.ImageFile) -> str:
    """Pillow's name for how a PNG or TIFF that is not yet loaded stores a pixel."""
    if image.format not in ("PNG", "TIFF") or not image.tile:
        return ""
    arguments = image.tile[0].args
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _set_raw_mode(image: ImageFile.ImageFile, raw_mode: str) -> None:
    image.tile = [
        tile._replace(args=(raw_mode, *tile.args[1:]) if isinstance(tile.args, tuple) else raw_mode)
        for tile in image.tile
    ]


def _deep_rows(source: Path | bytes, image: Image.Image, raw_mode: str) -> Rows | None:
    """Nothing for a picture that needs no stretch."""
    tags = getattr(image, "tag_v2", {})
    if image.mode in DEEP_MODES:
        return _grey_rows(image, float(tags.get(GDAL_NO_DATA_TAG, "nan")))
    deep = ";16" in raw_mode or 16 in tags.get(TiffImagePlugin.BITSPERSAMPLE, ())
    if not deep or image.mode not in ("RGB", "RGBA"):
        return None
    # Pillow misreads uncompressed planes, and gives only the high bytes of compressed ones.
    if ";16" in raw_mode and _is_full_range_colour(image):
        return None
    if tags.get(TiffImagePlugin.PLANAR_CONFIGURATION) == 2:
        raise PhotoError("its 16-bit colours lie in separate planes; save it with interleaved channels")
    return _colour_rows(source, image, raw_mode)


def _grey_rows(image: Image.Image, no_data: float) -> Rows:
    def rows(top: int, bottom: int) -> np.ndarray:
        values = np.array(_strip(image, top, bottom), np.float32)
        values[(values == no_data) | (np.abs(values) > LARGEST_VALUE)] = np.nan
        return values

    return rows


def _is_full_range_colour(image: Image.Image) -> bool:
    """A colour photo that uses half of the 16 bits' range has been developed, and its high bytes show it rightly."""
    colours = np.asarray(image.resize((256, 256), Image.Resampling.NEAREST))[..., :3]
    low, high = np.percentile(colours, PERCENTILES)
    return bool(high - low >= 128 and np.ptp(colours, axis=2).any())


def _colour_rows(source: Path | bytes, high_bytes: Image.Image, raw_mode: str) -> Rows:
    """Pillow keeps only the high byte of 16-bit colours. Told the other byte order, it keeps the low one."""
    big_endian = raw_mode.endswith("B") or (raw_mode.endswith("N") and sys.byteorder == "big")
    grey_and_alpha = raw_mode == "LA;16B"
    with _open(source) as low_bytes:
        _set_raw_mode(low_bytes, "RGBA" if grey_and_alpha else raw_mode[:-1] + ("L" if big_endian else "B"))
        ImageOps.exif_transpose(low_bytes, in_place=True)

    def rows(top: int, bottom: int) -> np.ndarray:
        high, low = (np.asarray(_strip(half, top, bottom)) for half in (high_bytes, low_bytes))
        return high[..., :3] * np.float32(256) + (low[..., 1:2] if grey_and_alpha else low[..., :3])

    return rows


def _hottest_block(values: np.ndarray) -> float:
    """The highest value that all of some 2 x 2 pixels reach, as a dead pixel or a dead line does not."""
    pairs = np.minimum(values[1:], values[:-1])
    return float(np.fmax.reduce(np.minimum(pairs[:, 1:], pairs[:, :-1]), axis=None, initial=-np.inf))


def _measured(values: np.ndarray) -> np.ndarray:
    return np.where(np.isin(values, NO_DATA + FULL_SCALE), np.nan, values)


def _levels(image: Image.Image, rows: Rows) -> _Levels:
    """No-data values and dead pixels have no say in the levels. A hot spot of 2 x 2 pixels has."""
    samples = []
    hottest = -math.inf
    saturation = -math.inf
    # The percentiles of a large picture are those of a sample. An odd step favours no column and no channel.
    step = image.width * image.height // STRIP_PIXELS * 6 + 1
    for top, bottom in _strips(image):
        values = rows(max(top - 1, 0), bottom)
        measured = _measured(values)
        samples.append(measured[~np.isnan(measured)][::step].copy())
        hottest = max(hottest, _hottest_block(measured))
        saturation = max(saturation, _hottest_block(values))
    sample = np.concatenate(samples)
    if not sample.size:
        return _Levels(0, 0, 0)
    low, high = _body(sample)
    hottest = hottest if hottest > low else high
    # A spot's very top is narrower than a block. A pixel that stands twice as high as any block is dead.
    ceiling = hottest + (hottest - low)
    strips = (_measured(rows(top, bottom)) for top, bottom in _strips(image))
    peak = max(float(values.max(where=values <= ceiling, initial=hottest)) for values in strips)
    if saturation > peak:
        # A saturated spot must stand out from the hottest part that was measured.
        peak = min(peak + (peak - low) / 3, saturation) if peak > low else saturation
    return _Levels(low, min(high, peak), peak)


def _body(sample: np.ndarray) -> tuple[float, float]:
    """The percentiles. Zeros count as no data where they lie further from the other values than those spread."""
    others = sample[sample != 0]
    low, high = np.percentile(others, PERCENTILES) if others.size else (0, 0)
    if not 0 < high - low < low:
        low, high = np.percentile(sample, PERCENTILES)
    return float(low), float(high)


def _portable_exif(tags: Image.Exif) -> bytes:
    """A TIFF's tags also describe its layout, which would be wrong in any other file."""
    exif = Image.Exif()
    base = ExifTags.Base
    exif.update({tag: tags[tag] for tag in (base.Make, base.Model, base.DateTime) if tag in tags})
    exif.update({ifd: tags.get_ifd(ifd) for ifd in (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo) if ifd in tags})
    return exif.tobytes()


def _camera(exif: Image.Exif) -> str:
    names = (str(exif.get(tag, "")).strip("\0 ") for tag in (ExifTags.Base.Make, ExifTags.Base.Model))
    return " ".join(filter(None, names))


def _sensor(image: Image.Image, exif: Image.Exif) -> str:
    """Only a camera for visible light has an ISO speed. FLIR and DJI put their radiometric data in JPEG segments."""
    segments = getattr(image, "applist", [])
    xmp = image.info.get("xmp")
    if any(marker == "APP1" and data.startswith(b"FLIR\0") for marker, data in segments):
        return INFRARED
    if isinstance(xmp, bytes) and any(word in xmp for word in INFRARED_XMP):
        return INFRARED
    if exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.ISOSpeedRatings):
        return VISIBLE
    return INFRARED if _camera(exif).startswith("DJI") and any(marker == "APP3" for marker, _ in segments) else ""


def _taken(exif: Image.Exif) -> float | None:
    try:
        stamp = exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal].strip("\0 ")
        return (datetime.strptime(stamp, "%Y:%m:%d %H:%M:%S") - datetime(1970, 1, 1)).total_seconds()
    except (KeyError, ValueError, TypeError, AttributeError):
        return None


def _position(exif: Image.Exif) -> tuple[float, float] | None:
    tags = ExifTags.GPS
    try:
        gps = exif.get_ifd(ExifTags.IFD.GPSInfo)
        latitude, longitude = (
            sum(float(part) / 60**place for place, part in enumerate(gps[value])) * (-1 if gps[side][0] in "SW" else 1)
            for value, side in ((tags.GPSLatitude, tags.GPSLatitudeRef), (tags.GPSLongitude, tags.GPSLongitudeRef))
        )
    except (LookupError, ValueError, TypeError, ZeroDivisionError):
        return None
    # A camera without a fix writes zeros.
    known = (latitude or longitude) and abs(latitude) <= 90 and abs(longitude) <= 180
    return (latitude, longitude) if known else None
