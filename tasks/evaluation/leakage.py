"""Finds the test photos that show what a model was trained or tuned on."""

from collections import defaultdict
from collections.abc import Sequence

from scipy.spatial import KDTree

from tasks.datasets.grouping.copies import near_copies
from tasks.datasets.grouping.links import likely_links
from tasks.datasets.grouping.places import NEIGHBOUR_METRES, earth_points
from tasks.domain.samples import Sample


def leaks_by_evidence(test: Sequence[Sample], trained_on: Sequence[Sample]) -> dict[str, list[Sample]]:
    """Return the test photos that leak, by the evidence for it. Each is listed once, under its strongest."""
    both = [*test, *trained_on]
    files = {sha for sample in trained_on for sha in sample.files}
    assets = {sample.asset for sample in trained_on} - {""}
    copied = {a for a, b in near_copies([sample.fingerprint for sample in both]) if a < len(test) <= b}
    scenes = likely_links(both, neighbours=False).scenes
    together = {index for scene in scenes if max(scene) >= len(test) for index in scene}
    leaks = defaultdict(list)
    for index, sample in enumerate(test):
        if index in copied or files.intersection(sample.files):
            leaks["picture"].append(sample)
        elif sample.asset in assets:
            leaks["tower id"].append(sample)
        elif index in together:
            evidence = "place" if sample.position else "run of frames" if sample.taken is None else "time"
            leaks[evidence].append(sample)
    return leaks


def leaked(test: Sequence[Sample], trained_on: Sequence[Sample]) -> set[str]:
    """Returns the digests of the test photos that show what a model learnt from.

    Such a photo shares a picture (also as a near copy), a tower id, an orbit or cluster, a visit or a run of frames
    with a learnt one. Neighbours on either side of a cut through a long line or series do not count.
    """
    return {sample.sha256 for samples in leaks_by_evidence(test, trained_on).values() for sample in samples}


def count_beside_cuts(test: Sequence[Sample], trained_on: Sequence[Sample]) -> int:
    """Return how many test photos were taken close to one that the model was trained on."""
    tree = KDTree(earth_points([sample.position for sample in trained_on if sample.position]))
    distances, _ = tree.query(earth_points([sample.position for sample in test if sample.position]))
    return int((distances <= NEIGHBOUR_METRES).sum())
