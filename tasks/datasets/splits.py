"""Gives each group a split, once."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from tasks.core.store import value_digest
from tasks.domain.samples import HELD, SPLITS, Sample

SHARES = {"train": 0.7, "val": 0.15, "test": 0.15}
CARVED = {"train": 0.8, "val": 0.2}
Labels = Callable[[Sample], Sequence[str]]


def _deal(
    waiting: Mapping[str, Counter[str]], have: Mapping[str, Counter[str]], shares: Mapping[str, float], seed: int
) -> dict[str, str]:
    """Seeded and stratified: each group goes to the split that lacks most of its rarest class."""
    have = {split: Counter(have.get(split, {})) for split in shares}
    totals: Counter[str] = Counter()
    for counts in (*waiting.values(), *have.values()):
        totals.update(counts)
    rarest = {group: min(counts, key=lambda label: (totals[label], label)) for group, counts in waiting.items()}
    dealt = {}
    for group in sorted(waiting, key=lambda group: (totals[rarest[group]], value_digest([seed, group]))):
        label = rarest[group]
        dealt[group] = min(shares, key=lambda split: have[split][label] / shares[split])
        have[dealt[group]].update(waiting[group])
    return dealt


def _tally(samples: Sequence[Sample], labels: Labels, key: Callable[[Sample], str]) -> dict[str, Counter[str]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for sample in samples:
        counts[key(sample)].update(labels(sample) or [""])
    return counts


def assign_splits(
    samples: Sequence[Sample], settled: Mapping[str, str], labels: Labels, seed: int
) -> tuple[list[Sample], list[str]]:
    """The samples with their splits, and a note for each that did not get the split it was given.

    A stored split beats a given one. Where a new group was given two, it goes to the one further from training.
    """
    free = [sample for sample in samples if sample.split != HELD]
    chosen: dict[str, str] = {}
    for sample in free:
        if sample.split:
            chosen[sample.group] = max(chosen.get(sample.group, SPLITS[0]), sample.split, key=SPLITS.index)
    chosen |= settled
    have = _tally([s for s in free if s.group in chosen and not s.withdrawn], labels, lambda s: chosen[s.group])
    chosen |= _deal(_tally([s for s in free if s.group not in chosen], labels, lambda s: s.group), have, SHARES, seed)
    notes = [
        f"{sample.source} was given for {sample.split}, but its group, {sample.group}, is in {chosen[sample.group]}."
        for sample in free
        if sample.split and sample.split != chosen[sample.group]
    ]
    return [s if s.split in (HELD, chosen.get(s.group)) else replace(s, split=chosen[s.group]) for s in samples], notes


def carve_validation(samples: Sequence[Sample], labels: Labels, seed: int) -> list[Sample]:
    """Make a fifth of the training groups the validation split."""
    training = [
        sample for sample in samples if sample.split == "train" and not sample.withdrawn and not sample.model_labelled
    ]
    dealt = _deal(_tally(training, labels, lambda sample: sample.group), {}, CARVED, seed)
    return [replace(sample, split="val") if dealt.get(sample.group) == "val" else sample for sample in samples]
