"""Which photos show the same asset. Each kind of evidence gives pairs of indices into one list of samples."""

import math
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import product

from tasks.intake.copies import near_copies
from tasks.intake.samples import Sample

Links = Iterator[tuple[int, int]]
SITE_METRES = 30.0
BURST_SECONDS = 3.0
EARTH_METRES = 6_371_000.0
ROBOFLOW = re.compile(r"(.+?)(?:_(?:jpe?g|png|bmp|tiff?|webp))?\.rf\.[0-9a-z]+", re.IGNORECASE)


def _sharing(samples: Sequence[Sample], key: Callable[[Sample], Hashable]) -> Links:
    first: dict[Hashable, int] = {}
    for index, sample in enumerate(samples):
        if (value := key(sample)) and first.setdefault(value, index) != index:
            yield first[value], index


def _stem(sample: Sample) -> str:
    return posixpath.splitext(posixpath.basename(sample.source))[0].casefold()


def _augmented(samples: Sequence[Sample]) -> Links:
    """Roboflow's `NAME.rf.HASH` copies, with each other and with a plain NAME of the same batch."""
    originals = {sample.source: found[1] for sample in samples if (found := ROBOFLOW.fullmatch(_stem(sample)))}
    if originals:
        yield from _sharing(samples, lambda sample: originals.get(sample.source))
        copied = {(sample.batch, originals[sample.source]) for sample in samples if sample.source in originals}
        yield from _sharing(samples, lambda s: (key := (s.batch, originals.get(s.source, _stem(s)))) in copied and key)


def certain_links(samples: Sequence[Sample]) -> Links:
    """A named asset, or a shared picture."""
    yield from _sharing(samples, lambda sample: sample.asset)
    yield from _sharing(samples, lambda sample: sample.sha256)
    yield from _sharing(samples, lambda sample: sample.clean_sha256)
    yield from _augmented(samples)
    yield from near_copies([sample.fingerprint for sample in samples])


def _point(position: tuple[float, float]) -> tuple[float, ...]:
    north, east = map(math.radians, position)
    directions = math.cos(north) * math.cos(east), math.cos(north) * math.sin(east), math.sin(north)
    return tuple(EARTH_METRES * direction for direction in directions)


def _sites(samples: Sequence[Sample]) -> Links:
    """A photo joins the nearest site's first photo, never its neighbours, so a whole line never forms a chain."""
    anchors: dict[tuple[int, ...], list[tuple[tuple[float, ...], int]]] = defaultdict(list)
    for index, sample in enumerate(samples):
        if sample.position:
            point = _point(sample.position)
            spans = (
                {math.floor((value + side * SITE_METRES) / (2 * SITE_METRES)) for side in (-1, 1)} for value in point
            )
            near = [(math.dist(point, at), first) for cell in product(*spans) for at, first in anchors.get(cell, ())]
            if near and min(near)[0] <= SITE_METRES:
                yield min(near)[1], index
            else:
                anchors[tuple(math.floor(value / (2 * SITE_METRES)) for value in point)].append((point, index))


def _bursts(samples: Sequence[Sample]) -> Links:
    """Only among photos with no position: bursts that straddle sites would chain those."""
    timed = sorted((s.camera, s.taken, i) for i, s in enumerate(samples) if s.taken is not None and not s.position)
    first = None
    for camera, taken, index in timed:
        if first and camera == first[0] and taken - first[1] <= BURST_SECONDS:
            yield first[2], index
        else:
            first = camera, taken, index


def likely_links(samples: Sequence[Sample]) -> Links:
    """One place or one moment. These never join two assets that have names."""
    yield from _sites(samples)
    yield from _bursts(samples)
