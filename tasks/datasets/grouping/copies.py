"""Finds near copies by their fingerprints, without comparing all pairs."""

from collections.abc import Iterator, Sequence

import numpy as np

from tasks.intake.measures import BITS, MIRROR

MOST_DIFFERING_BITS = 14
NEIGHBOURS = 32
"""How many of the fingerprints that share a band each one is compared with. It bounds the work on a crowded band."""


def near_copies(fingerprints: Sequence[bytes]) -> Iterator[tuple[int, int]]:
    """Yield pairs of indices of pictures that are near copies, mirrored or not: enough to join each set, not all.

    Only fingerprints that agree on a whole band of 16 bits are compared. Two ways of cutting the bands make a miss
    impossible up to 7 differing bits, and rare up to the limit.
    """
    count = len(fingerprints)
    plain = np.frombuffer(b"".join(fingerprints), np.uint8).reshape(count, BITS // 8)
    both = np.concatenate([plain, plain ^ MIRROR])
    words = both.view(np.uint64)
    bits = np.unpackbits(both, axis=1)
    seen: set[tuple[int, int]] = set()
    for cut in (bits.reshape(-1, 8, 16), bits.reshape(-1, 16, 8).swapaxes(1, 2)):
        for band in np.ascontiguousarray(np.packbits(cut, axis=2)).view(np.uint16)[:, :, 0].T:
            order = np.lexsort((words[:, 1], words[:, 0], band))
            for gap in range(1, NEIGHBOURS + 1):
                shared = np.flatnonzero(band[order[:-gap]] == band[order[gap:]])
                if not shared.size:
                    break
                first = order[shared]
                second = order[shared + gap]
                close = np.bitwise_count(words[first] ^ words[second]).sum(1) <= MOST_DIFFERING_BITS
                for a, b in zip((first[close] % count).tolist(), (second[close] % count).tolist(), strict=True):
                    pair = (min(a, b), max(a, b))
                    if a != b and pair not in seen:
                        seen.add(pair)
                        yield pair
