"""Groups photos that have no position: by the camera's clock, or else by the frame numbers in their names."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from tasks.datasets.grouping.evidence import Evidence
from tasks.domain.samples import Sample

PAUSE_SECONDS = 600.0
VISIT_SECONDS = 1800.0
MOST_PHOTOS = 60
FEW_PHOTOS = 20
CLEAR_PAUSE = 3.0
"""How many times its own longest pause a visit stands from the photos before and after it."""
FRAME = re.compile(r"(.*?)(\d{1,9})(\D*)")
FRAME_STEP = 2
ALIKE_BITS = 36
"""Fingerprints of unrelated pictures differ in about 64 of their 128 bits."""
ORDERED_Z_SCORE = 4.0


def _pieces(gaps: np.ndarray, fits: Callable[[int, int], bool]) -> Iterator[tuple[int, int]]:
    """The start and end of each piece of a run, which is cut at its widest gaps until every piece fits."""
    waiting = [(0, len(gaps) + 1)]
    while waiting:
        start, end = waiting.pop()
        if end - start == 1 or fits(start, end):
            yield start, end
            continue
        # A long run is cut in its middle half, so that the work stays n log n.
        margin = (end - start) // 4 if end - start > 20 * MOST_PHOTOS else 0
        inner = gaps[start + margin : end - 1 - margin]
        widest = np.flatnonzero(inner == inner.max())
        cut = start + margin + 1 + int(widest[len(widest) // 2])
        waiting += [(cut, end), (start, cut)]


def _closest_first(photos: Sequence[int], gaps: np.ndarray) -> list[tuple[int, int]]:
    return [(photos[index], photos[index + 1]) for index in np.argsort(gaps, kind="stable")]


def _add_visits(found: Evidence, photos: list[int], times: np.ndarray) -> None:
    """A session is one visit, unless it is too long for that. Then it is cut at its longest pauses."""
    gaps = np.diff(times)
    is_visit = len(photos) <= FEW_PHOTOS or (len(photos) <= MOST_PHOTOS and gaps.sum() <= VISIT_SECONDS)
    pauses = np.concatenate([[np.inf], gaps, [np.inf]])

    def fits(start: int, end: int) -> bool:
        return is_visit or (end - start <= MOST_PHOTOS and times[end - 1] - times[start] <= PAUSE_SECONDS)

    for start, end in _pieces(gaps, fits):
        inner = gaps[start : end - 1]
        found.neighbours.extend(_closest_first(photos[start:end], inner))
        if min(pauses[start], pauses[end]) > CLEAR_PAUSE * inner.max(initial=1):
            found.scenes.append(photos[start:end])


def by_time(samples: Sequence[Sample]) -> Evidence:
    """Finds each camera's visits among samples that all have a time. A pause of over ten minutes ends a visit."""
    cameras = defaultdict(list)
    for index, sample in enumerate(samples):
        cameras[sample.camera].append((sample.taken, sample.source, index))
    found = Evidence()
    for files in cameras.values():
        photos = [index for _, _, index in sorted(files)]
        times = np.array([samples[index].taken for index in photos], float)
        cuts = np.flatnonzero(np.diff(times) > PAUSE_SECONDS) + 1
        for start, end in pairwise([0, *cuts, len(photos)]):
            _add_visits(found, photos[start:end], times[start:end])
    return found


def _differences(frames: Sequence[Sample], adjacent: np.ndarray) -> tuple[np.ndarray, float]:
    """How much each frame differs from the next in exposure, contrast and sharpness, by rank within the folder.

    With it comes a z-score: how much more alike the adjacent frames are than any two frames of the folder.
    """
    measures = np.array([(frame.brightness, frame.contrast, frame.sharpness) for frame in frames])
    ranks = np.stack([np.sort(column).searchsorted(column) for column in measures.T], 1) / len(frames)
    differences = np.abs(np.diff(ranks, axis=0)).mean(1)
    first, second = np.random.default_rng(0).integers(len(frames), size=(2, 2000))
    chance = np.abs(ranks[first] - ranks[second]).mean(1)[first != second]
    z_score = (chance.mean() - differences[adjacent].mean()) * np.sqrt(adjacent.sum()) / max(chance.std(), 1e-9)
    return differences, z_score


def _add_frame_runs(found: Evidence, samples: Sequence[Sample], names: list[tuple[tuple[str, str], int, int]]) -> None:
    """Numbers alone prove nothing, since many data sets are shuffled and numbered from 1. The pictures must agree."""
    adjacent = np.array([a[0] == b[0] and b[1] - a[1] <= FRAME_STEP for a, b in pairwise(names)], bool)
    if not adjacent.any():
        return
    photos = [index for _, _, index in names]
    frames = [samples[index] for index in photos]
    prints = [int.from_bytes(frame.fingerprint) for frame in frames]
    bits = np.array([(a ^ b).bit_count() for a, b in pairwise(prints)])
    alike = adjacent & (bits <= ALIKE_BITS)
    differences, z_score = _differences(frames, adjacent)
    # A camera that is moved by hand changes the whole fingerprint. Then only the folder as a whole shows its order.
    by_number = z_score >= ORDERED_Z_SCORE and alike.sum() < adjacent.sum() / 2
    gaps = np.where(alike, bits - ALIKE_BITS, differences)
    most = FEW_PHOTOS if by_number else MOST_PHOTOS
    cuts = np.flatnonzero(~(adjacent if by_number else alike)) + 1
    for first, last in pairwise([0, *cuts, len(photos)]):
        run = photos[first:last]
        inner = gaps[first : last - 1]
        if len(run) <= most:
            found.scenes.append(run)
        for start, end in _pieces(inner, lambda start, end: end - start <= most):
            found.neighbours.extend(_closest_first(run[start:end], inner[start : end - 1]))


def by_frame_number(samples: Sequence[Sample]) -> Evidence:
    """Finds runs of frames of one scene, such as `IMG_0041` to `IMG_0044`, within each folder of each batch."""
    folders = defaultdict(list)
    for index, sample in enumerate(samples):
        folder, name = posixpath.split(sample.source)
        parts = FRAME.fullmatch(posixpath.splitext(name)[0].casefold())
        if parts:
            folders[sample.batch, folder].append(((parts[1], parts[3]), int(parts[2]), index))
    found = Evidence()
    for names in folders.values():
        if not all(samples[index].asset for _, _, index in names):
            _add_frame_runs(found, samples, sorted(names))
    return found
