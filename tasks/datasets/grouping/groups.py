"""Puts new samples into groups, and merges stored groups that turn out to show one asset."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from scipy.cluster.hierarchy import DisjointSet

from tasks.datasets.grouping.links import certain_links, likely_links
from tasks.domain.samples import HELD, SPLITS, Sample

NAME_DIGITS = 12


def _stored_groups(samples: Sequence[Sample]) -> DisjointSet:
    sets = DisjointSet(range(len(samples)))
    first: dict[str, int] = {}
    for index, sample in enumerate(samples):
        if sample.group:
            sets.merge(first.setdefault(sample.group, index), index)
    return sets


def _scene_edges(samples: Sequence[Sample], scene: Sequence[int], known: int) -> Iterator[tuple[int, int]]:
    """Links each new photo of a scene to a stored photo of each split that the scene has, or else to its first."""
    anchors = {samples[index].split: index for index in scene if index < known}.values() or [min(scene)]
    return ((anchor, index) for index in scene if index >= known for anchor in anchors if anchor != index)


def _edges(samples: Sequence[Sample], known: int) -> list[tuple[int, int]]:
    """The links that involve a new sample. Mere neighbours never join two named assets, nor two stored groups."""
    evidence = likely_links(samples)
    edges = [(a, b) for a, b in certain_links(samples) if max(a, b) >= known]
    edges += [edge for scene in evidence.scenes for edge in _scene_edges(samples, scene, known)]
    sets = _stored_groups(samples)
    for a, b in edges:
        sets.merge(a, b)
    named = {sets[index] for index, sample in enumerate(samples) if sample.asset}
    stored = {sets[index] for index in range(known)}
    for a, b in evidence.neighbours:
        roots = {sets[a], sets[b]}
        if len(roots) == 2 and not roots <= named and not roots <= stored:
            sets.merge(a, b)
            named |= {sets[a]} if roots & named else set()
            stored |= {sets[a]} if roots & stored else set()
            edges.append((a, b))
    return edges


def assign_groups(stored: Sequence[Sample], new: Sequence[Sample]) -> tuple[list[Sample], dict[str, str]]:
    """Returns all samples with their groups, and the stored split of each group that has one.

    A new sample that would join two splits is held, in a group of its own.
    """
    held = [sample for sample in stored if sample.split == HELD]
    samples = [sample for sample in stored if sample.split != HELD]
    known = len(samples)
    samples += new
    earlier = defaultdict(list)
    for a, b in _edges(samples, known):
        earlier[max(a, b)].append(min(a, b))

    sets = _stored_groups(samples)
    splits = {sets[index]: samples[index].split for index in range(known)}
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
        asset = "" if index in kept_out else sample.asset
        names.setdefault(sets[index], sample.group or asset or sample.sha256[:NAME_DIGITS])
    grouped = [
        replace(sample, group=names[sets[index]], split=HELD if index in kept_out else sample.split)
        if sample.group != names[sets[index]]
        else sample
        for index, sample in enumerate(samples)
    ]
    settled = {names[sets[index]]: splits[sets[index]] for index in range(known)}
    return grouped[:known] + held + grouped[known:], settled


def _group_name(members: Sequence[Sample]) -> str:
    """A name is always one of the group's own ids or digests, so that no other group can come to share it."""
    names = list(dict.fromkeys(member.group for member in members))
    assets = [member.asset for member in members if member.asset]
    digests = [member.sha256[:NAME_DIGITS] for member in members]
    own = {*assets, *digests}
    if len(names) == 1 and names[0] in own:
        return names[0]
    return next(name for name in (*assets, *names, *digests) if name in own)


def _firm_links(samples: Sequence[Sample]) -> Iterator[tuple[int, int]]:
    yield from certain_links(samples)
    for scene in likely_links(samples, neighbours=False).scenes:
        yield from pairwise(scene)


def regroup(samples: Sequence[Sample]) -> list[Sample]:
    """Merges the stored groups that share a tower id, a picture or a scene, and returns the samples in their order.

    A merged group goes to the split nearest to training that any of its photos is in, withdrawn ones included. So no
    photo ever moves towards the test set, and that set may shrink to nothing. Groups are never divided, and held
    samples stay held. Only `group` and `split` change, and a second call changes nothing.
    """
    places = [index for index, sample in enumerate(samples) if sample.split != HELD]
    free = [samples[index] for index in places]
    sets = _stored_groups(free)
    # The leakage gate sees only the samples in use, and these may form other scenes than all of them do.
    in_use = [index for index, sample in enumerate(free) if sample.in_use]
    for indices in {tuple(range(len(free))), tuple(in_use)}:
        for a, b in _firm_links([free[index] for index in indices]):
            sets.merge(indices[a], indices[b])
    regrouped = list(samples)
    for subset in sets.subsets():
        members = [free[index] for index in sorted(subset)]
        name = _group_name(members)
        split = min((member.split for member in members), key=SPLITS.index)
        for index, member in zip(sorted(subset), members, strict=True):
            if (member.group, member.split) != (name, split):
                regrouped[places[index]] = replace(member, group=name, split=split)
    # A model-labelled photo comes into use when it reaches training, and is then new evidence.
    settled = all(old.in_use == new.in_use for old, new in zip(samples, regrouped, strict=True))
    return regrouped if settled else regroup(regrouped)


def count_moved(before: Sequence[Sample], after: Sequence[Sample]) -> int:
    """Counts the samples that are in both lists, but in different splits. Withdrawn ones do not count."""
    splits = {sample.sha256: sample.split for sample in before}
    return sum(not sample.withdrawn and splits.get(sample.sha256, sample.split) != sample.split for sample in after)
