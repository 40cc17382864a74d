"""Puts new samples into groups, without ever joining two splits."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from scipy.cluster.hierarchy import DisjointSet

from tasks.intake.links import certain_links, likely_links
from tasks.intake.samples import HELD, Sample


def _edges(samples: Sequence[Sample], known: int) -> list[tuple[int, int]]:
    """The links that involve a new sample, less the likely ones that would join two named assets."""
    edges = [(a, b) for a, b in certain_links(samples) if max(a, b) >= known]
    sets = DisjointSet(range(len(samples)))
    first: dict[str, int] = {}
    for a, b in [*edges, *((first.setdefault(s.group, i), i) for i, s in enumerate(samples[:known]))]:
        sets.merge(a, b)
    named = {sets[index] for index, sample in enumerate(samples) if sample.asset}
    for a, b in likely_links(samples):
        roots = {sets[a], sets[b]}
        if max(a, b) >= known and (len(roots) == 1 or not roots <= named):
            sets.merge(a, b)
            named |= {sets[a]} if roots & named else set()
            edges.append((a, b))
    return edges


def assign_groups(standing: Sequence[Sample], new: Sequence[Sample]) -> tuple[list[Sample], dict[str, str]]:
    """All samples with their groups, and the standing split of each group that has one.

    A new sample that would join two splits is held, in a group of its own.
    """
    held = [sample for sample in standing if sample.split == HELD]
    samples = [sample for sample in standing if sample.split != HELD]
    known = len(samples)
    samples += new
    earlier = defaultdict(list)
    for a, b in _edges(samples, known):
        earlier[max(a, b)].append(min(a, b))

    sets = DisjointSet(range(len(samples)))
    first: dict[str, int] = {}
    for index, sample in enumerate(samples[:known]):
        sets.merge(first.setdefault(sample.group, index), index)
    splits = {sets[index]: samples[index].split for index in first.values()}
    # Held samples are passed through, so that what links only by way of one is held too.
    kept_out: set[int] = set()
    for index in range(known, len(samples)):
        touched = {splits[sets[other]] for other in earlier[index] if sets[other] in splits}
        if len(touched) > 1 or (not touched and kept_out.intersection(earlier[index])):
            kept_out.add(index)
            continue
        for other in set(earlier[index]) - kept_out:
            sets.merge(other, index)
        splits |= {sets[index]: touched.pop()} if touched else {}

    names: dict[int, str] = {}
    for index, sample in enumerate(samples):
        names.setdefault(sets[index], sample.group or (index not in kept_out and sample.asset) or sample.sha256[:12])
    grouped = [
        replace(sample, group=names[sets[index]], split=HELD if index in kept_out else sample.split)
        if sample.group != names[sets[index]]
        else sample
        for index, sample in enumerate(samples)
    ]
    settled = {names[sets[index]]: splits[sets[index]] for index in range(known)}
    return grouped[:known] + held + grouped[known:], settled
