"""Finds each rainy photo's clean partner, and measures how well the two belong together."""

import posixpath
import re
from collections import defaultdict

import numpy as np
from PIL import Image, ImageFilter

from tasks.core.progress import each
from tasks.domain.photos import Photo, PhotoError, alone_if_large
from tasks.domain.readings import Reading
from tasks.domain.samples import Partner, Sample
from tasks.intake.delivery import Delivery, folders_of
from tasks.intake.labels.finder import stem_of
from tasks.intake.labels.sheets import Sheets

RAINY = ("rain", "rainy", "raindrop", "raindrops", "drop", "drops", "wet", "input", "inputs", "data", "有雨", "雨滴")
CLEAN = ("clean", "clear", "dry", "norain", "gt", "groundtruth", "ground_truth", "target", "targets", "无雨", "清晰")
SIDES = dict.fromkeys(RAINY, "rainy") | dict.fromkeys(CLEAN, "clean")
_WORDS = "|".join(sorted(SIDES, key=len, reverse=True))
AFFIXES = (re.compile(rf"(?P<key>.+?)[-_ .](?P<word>{_WORDS})"), re.compile(rf"(?P<word>{_WORDS})[-_ ](?P<key>.+)"))

SHIFT_WINDOW = 1024
MEASURED_SIDE = 720
DROP_DIFFERENCE = 30
MOST_SIZE_GAP = 2


def side_and_key(path: str) -> tuple[str | None, tuple[str, ...]]:
    """Which side of a pair a file is, and what its name shares with its partner's. A name beats a folder."""
    folders = folders_of(path)
    stem = stem_of(posixpath.basename(path))
    side = next((SIDES[folder] for folder in reversed(folders) if folder in SIDES), None)
    found = next(filter(None, (affix.fullmatch(stem) for affix in AFFIXES)), None)
    if found:
        side = SIDES[found["word"]]
        stem = found["key"]
    return side, (*(folder for folder in folders if folder not in SIDES), stem)


def overlap(rainy: np.ndarray, clean: np.ndarray, x: int, y: int) -> tuple[np.ndarray, np.ndarray]:
    """The parts that show the same scene, when the rainy photo's corner lies at (x, y) in the clean one."""
    rainy = rainy[max(-y, 0) :, max(-x, 0) :]
    clean = clean[max(y, 0) :, max(x, 0) :]
    height, width = np.minimum(rainy.shape[:2], clean.shape[:2])
    return rainy[:height, :width], clean[:height, :width]


def find_shift(rainy: np.ndarray, clean: np.ndarray) -> tuple[int, int]:
    """By phase correlation of the middle of two grey pictures of one size."""
    middle = tuple(slice(max(n - SHIFT_WINDOW, 0) // 2, (n + SHIFT_WINDOW) // 2) for n in rainy.shape)
    height, width = rainy[middle].shape
    window = np.outer(np.hanning(height), np.hanning(width))
    of_rainy, of_clean = (np.fft.rfft2((side[middle] - side[middle].mean()) * window) for side in (rainy, clean))
    cross = of_clean * of_rainy.conj()
    # Only partly whitened: the finest detail is mostly JPEG's grid, which never moves.
    peak = np.fft.irfft2(cross / (np.abs(cross) + 1e-9) ** 0.8, (height, width)).argmax()
    y, x = divmod(int(peak), width)
    return (x + width // 2) % width - width // 2, (y + height // 2) % height - height // 2


def _detail(picture: Image.Image, radius: float) -> np.ndarray:
    return np.asarray(picture, np.float32) - np.asarray(picture.filter(ImageFilter.GaussianBlur(radius)))


def compare(rainy: np.ndarray, clean: np.ndarray) -> dict[str, float]:
    """The measures of two aligned grey pictures that the family's limits judge."""
    factor = -(-max(rainy.shape) // (MEASURED_SIDE + 8))
    wet, dry = (Image.fromarray(side).reduce(factor) for side in (rainy, clean))
    difference = np.asarray(wet, np.float32) - np.asarray(dry)
    drops = np.abs(difference) > DROP_DIFFERENCE
    of_wet, of_dry = (_detail(side.reduce(2), 4).ravel() for side in (wet, dry))
    likeness = of_wet @ of_dry / (np.linalg.norm(of_wet) * np.linalg.norm(of_dry) + 1e-9)
    # Drops blur what lies behind them, and mostly brighten it with light from the sky.
    fine_wet, fine_dry = (np.abs(_detail(side, 1))[drops].sum() for side in (wet, dry))
    return {
        "likeness": float(likeness),
        "difference": float(np.quantile(np.abs(difference), 0.999)),
        "drop_share": float(drops.mean()),
        "swapped": float(fine_wet > fine_dry and difference[drops].sum() < 0),
    }


def _joined(reading: Reading, photo: Photo, partner: Sample, clean: Photo) -> Reading:
    # The clean photo stands for the scene, so that pairs of one scene share a group.
    reading = reading.having(partner=Partner(partner.source, partner.sha256), fingerprint=partner.fingerprint)
    gap = max(abs(photo.width - clean.width), abs(photo.height - clean.height))
    if gap > MOST_SIZE_GAP:
        return reading.measuring(size_gap=gap)
    wet, dry = (np.asarray(side.image.convert("L")) for side in (photo, clean))
    x, y = find_shift(*overlap(wet, dry, 0, 0))
    repairs = [f"its partner's size differs by {gap} px, which is cut off"] if gap else []
    repairs += [f"its partner is shifted by ({x}, {y}) px, which training corrects"] if x or y else []
    reading = reading.having(*repairs, partner=Partner(partner.source, partner.sha256, (x, y)))
    return reading.measuring(
        size_gap=gap, shift=max(abs(x), abs(y)) / max(wet.shape), **compare(*overlap(wet, dry, x, y))
    )


def read_pairs(delivery: Delivery) -> list[Reading]:
    """A reading for each rainy photo, and for each other photo that is nobody's partner."""
    sheets = Sheets(delivery)
    placed = {name: side_and_key(name) for name in delivery.photos}
    cleans = defaultdict(list)
    for name, (side, key) in placed.items():
        if side == "clean":
            cleans[key].append(name)
    wanted = {key for side, key in placed.values() if side == "rainy"}

    def read(name: str) -> Reading:
        side, key = placed[name]
        reading, photo = delivery.examine(name, at_least=None)
        if not photo:
            return reading
        if side is None:
            return reading.failing("partner", "nothing says if it is rainy or clean; use folders `rain` and `clean`")
        if side == "clean" or not cleans[key]:
            return reading.failing("partner", f"it has no {'rainy' if side == 'clean' else 'clean'} partner")
        if len(cleans[key]) > 1:
            return reading.failing("partner", f"its partner could be {cleans[key][0]} or {cleans[key][1]}")
        partner, clean = delivery.examine(cleans[key][0], at_least=None)
        reading = sheets.describe(reading.having(partner=Partner(cleans[key][0])))
        if not clean:
            return reading.failing("decodable", f"its partner {cleans[key][0]}: {partner.faults['decodable']}")
        return _joined(reading, photo, partner.sample, clean)

    def read_in_turn(name: str) -> Reading:
        try:
            turn = alone_if_large(delivery.content(name))
        except PhotoError as error:
            return Reading(Sample(source=name), {"decodable": str(error)})
        with turn:
            return read(name)

    names = [name for name, (side, key) in placed.items() if side != "clean" or key not in wanted]
    return list(each("Checking pairs", read_in_turn, names))
