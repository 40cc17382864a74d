"""The one decoder, for validation, training and prediction.

A copy travels with each MLflow model and each export, so this module imports only Pillow and NumPy.
"""

import io
import warnings
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, PngImagePlugin, UnidentifiedImageError

MOST_PIXELS = 200_000_000
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
DEEP_MODES = ("I", "I;16", "I;16L", "I;16B", "I;16N", "F")
PERCENTILES = (0.5, 99.9)
DEEP_SCALING = f"percentiles {PERCENTILES[0]} to {PERCENTILES[1]} of each picture"

SAVING: dict[str, dict[str, int]] = {
    "JPEG": {"quality": 95, "subsampling": 0},
    "WEBP": {"lossless": True},
    "PNG": {"compress_level": 1},
}

Image.MAX_IMAGE_PIXELS = MOST_PIXELS
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")


class PhotoError(ValueError):
    """Says why a file is no usable photo; the caller names the file."""


@dataclass(frozen=True)
class Photo:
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

    @property
    def pixels(self) -> np.ndarray:
        return np.asarray(self.image)


def decode(source: Path | bytes, at_least: int | None = None) -> Photo:
    """With `at_least`, a JPEG is decoded at a reduced size whose longer side has at least so many pixels."""
    too_large = f"it has more than the limit of {MOST_PIXELS // 10**6} megapixels"
    try:
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=FORMATS) as image:
            if image.width * image.height > MOST_PIXELS:
                raise PhotoError(too_large)
            return _read(image, at_least)
    except PhotoError:
        raise
    except Image.DecompressionBombError as error:
        raise PhotoError(too_large) from error
    except UnidentifiedImageError as error:
        raise PhotoError("it is empty, or not a JPEG, PNG, TIFF, BMP or WebP picture") from error
    except Exception as error:  # Pillow's decoders raise many kinds on damaged bytes.
        raise PhotoError(f"it is damaged, cut short or unreadable ({error})") from error


def encode(picture: np.ndarray, original: Photo, name: str) -> bytes:
    """A changed photo as the type that `name` has, with the original's EXIF, GPS, XMP and colour profile."""
    kind = Image.registered_extensions().get(Path(name).suffix.lower(), "JPEG").replace("MPO", "JPEG")
    kept = {key: original.image.info[key] for key in ("icc_profile", "xmp") if original.image.info.get(key)}
    if kind == "PNG" and "xmp" in kept:
        kept["pnginfo"] = PngImagePlugin.PngInfo()
        kept["pnginfo"].add_itxt("XML:com.adobe.xmp", kept["xmp"])
    Image.fromarray(picture).save(encoded := io.BytesIO(), kind, exif=original.exif, **kept, **SAVING.get(kind, {}))
    return encoded.getvalue()


def _read(image: Image.Image, at_least: int | None) -> Photo:
    exif, stored = image.getexif(), image.size
    orientation = next((code for code in range(2, 9) if code == exif.get(ExifTags.Base.Orientation)), 1)
    facts = _camera(exif), _taken(exif), _position(exif)
    if at_least and at_least < max(stored):
        image.draft(None, (max(stored[0] * at_least // max(stored), 1), max(stored[1] * at_least // max(stored), 1)))
    kept = _portable_exif(exif) if image.format == "TIFF" else b""
    reduced = image.size != stored
    image.load()
    ImageOps.exif_transpose(image, in_place=True)
    width, height = (stored[::-1] if orientation > 4 else stored) if reduced else image.size
    kept = kept or image.info.get("exif", b"")
    deep = image.mode in DEEP_MODES
    rgb = (_stretch(image) if deep else image).convert("RGB")
    if image.mode not in ("RGB", "RGBA", "P"):
        rgb.info.pop("icc_profile", None)
    return Photo(rgb, width, height, image.format or "", orientation, DEEP_SCALING if deep else "", *facts, kept)


def _stretch(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips such pictures to white."""
    values = np.asarray(image, np.float32)
    finite = values[np.isfinite(values)]
    low, high = np.percentile(finite, PERCENTILES) if finite.size else (0, 0)
    scaled = (np.nan_to_num(values, nan=low, posinf=high, neginf=low) - low) * (255 / (high - low) if high > low else 0)
    stretched = Image.fromarray(scaled.clip(0, 255).round().astype(np.uint8))
    stretched.info = image.info
    return stretched


def _portable_exif(tags: Image.Exif) -> bytes:
    """A TIFF's tags also describe its layout, which would be wrong in any other file."""
    exif, base = Image.Exif(), ExifTags.Base
    exif.update({tag: tags[tag] for tag in (base.Make, base.Model, base.DateTime) if tag in tags})
    exif.update({ifd: tags.get_ifd(ifd) for ifd in (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo) if ifd in tags})
    return exif.tobytes()


def _camera(exif: Image.Exif) -> str:
    names = (str(exif.get(tag, "")).strip("\0 ") for tag in (ExifTags.Base.Make, ExifTags.Base.Model))
    return " ".join(filter(None, names))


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
