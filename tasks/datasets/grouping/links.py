"""Which photos show the same asset. Each kind of evidence gives pairs of indices into one list of samples."""

import posixpath
import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from tasks.datasets.grouping.copies import near_copies
from tasks.datasets.grouping.evidence import Evidence
from tasks.datasets.grouping.places import by_place
from tasks.datasets.grouping.runs import by_frame_number, by_time
from tasks.domain.samples import Sample

Links = Iterator[tuple[int, int]]
LOST_FIX_SECONDS = 60.0
ROBOFLOW = re.compile(r"(.+?)(?:_(?:jpe?g|png|bmp|tiff?|webp))?\.rf\.[0-9a-z]+", re.IGNORECASE)


def _sharing(samples: Sequence[Sample], key: Callable[[Sample], Hashable]) -> Links:
    first: dict[Hashable, int] = {}
    for index, sample in enumerate(samples):
        value = key(sample)
        if value and first.setdefault(value, index) != index:
            yield first[value], index


def _stem(sample: Sample) -> str:
    return posixpath.splitext(posixpath.basename(sample.source))[0].casefold()


def _augmented(samples: Sequence[Sample]) -> Links:
    """Roboflow's `NAME.rf.HASH` copies, with each other and with a plain NAME of the same batch."""
    matches = {sample.source: ROBOFLOW.fullmatch(_stem(sample)) for sample in samples}
    originals = {source: match[1] for source, match in matches.items() if match}
    copied = {(sample.batch, originals[sample.source]) for sample in samples if sample.source in originals}

    def original_in_batch(sample: Sample) -> tuple[str, str] | None:
        key = sample.batch, originals.get(sample.source, _stem(sample))
        return key if key in copied else None

    if originals:
        yield from _sharing(samples, lambda sample: originals.get(sample.source))
        yield from _sharing(samples, original_in_batch)


def certain_links(samples: Sequence[Sample]) -> Links:
    """Pairs the samples that share a tower id or a picture. It gives enough pairs to join each set, not all."""
    yield from _sharing(samples, lambda sample: sample.asset)
    yield from _sharing(samples, lambda sample: sample.sha256)
    yield from _sharing(samples, lambda sample: sample.partner and sample.partner.sha256)
    yield from _augmented(samples)
    yield from near_copies([sample.fingerprint for sample in samples])


def _with_lost_fixes(samples: Sequence[Sample]) -> Iterator[Sample]:
    """A photo with no position takes that of its camera's nearest photo in time, if that was within a minute."""
    fixes = defaultdict(list)
    for sample in samples:
        if sample.position and sample.taken is not None:
            fixes[sample.batch, sample.camera].append((sample.taken, sample.position))
    for track in fixes.values():
        track.sort()
    for sample in samples:
        track = fixes.get((sample.batch, sample.camera), [])
        if sample.position or sample.taken is None or not track:
            yield sample
            continue
        after = bisect(track, sample.taken, key=lambda fix: fix[0])
        seconds, position = min((abs(taken - sample.taken), at) for taken, at in track[max(after - 1, 0) : after + 1])
        yield replace(sample, position=position) if seconds <= LOST_FIX_SECONDS else sample


def likely_links(samples: Sequence[Sample], *, neighbours: bool = True) -> Evidence:
    """Tells which samples belong together, each by the best that it has: a position, a time or a frame number.

    No scene holds two tower ids. The answer does not depend on the samples' order, so the leakage gate finds the
    scenes that intake found. Without `neighbours`, only the scenes are complete.
    """
    located = list(_with_lost_fixes(samples))
    once = {sample.sha256: index for index, sample in reversed(list(enumerate(located)))}
    order = [once[sha256] for sha256 in sorted(once)]
    placed = [index for index in order if located[index].position]
    timed = [index for index in order if not located[index].position and located[index].taken is not None]
    bare = [index for index in order if not located[index].position and located[index].taken is None]
    finders: list[tuple[list[int], Callable[[Sequence[Sample]], Evidence]]] = [
        (placed, partial(by_place, neighbours=neighbours)),
        (timed, by_time),
        (bare, by_frame_number),
    ]
    evidence = Evidence()
    for indices, find in finders:
        found = find([located[index] for index in indices])
        evidence.neighbours.extend((indices[a], indices[b]) for a, b in found.neighbours)
        for scene in ([indices[photo] for photo in scene] for scene in found.scenes if len(scene) > 1):
            if len({samples[index].asset for index in scene} - {""}) <= 1:
                evidence.scenes.append(scene)
            else:
                evidence.neighbours.extend(pairwise(scene))
    return evidence
