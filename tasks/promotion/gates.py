"""The gates, written once for all families. Each says in a sentence why it passed or failed, and fails closed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from scipy.spatial import KDTree

from tasks.family import Family
from tasks.intake.copies import near_copies
from tasks.intake.links import likely_links
from tasks.intake.places import NEIGHBOUR_METRES, earth_points
from tasks.intake.samples import Sample
from tasks.promotion.bootstrap import CONFIDENCE, bounds, resampled
from tasks.promotion.records import Comparison, Gate, Metrics, Slice
from tasks.scoring import Row, finite, metrics_of
from tasks.settings.policy import FamilyPolicy

MOST_SLICES = 60
INTERVAL_RESAMPLES = 200


def _bound(name: str, subject: str, value: float | None, bound: float, *, floor: bool = True) -> Gate:
    kind = "floor" if floor else "ceiling"
    if value is None:
        return Gate(name=name, passed=False, bound=bound, reason=f"{subject} could not be measured.")
    passed = value >= bound if floor else value <= bound
    relation = "meets" if passed else "is below" if floor else "is above"
    reason = f"{subject} of {value:.4f} {relation} the {kind} of {bound:g}."
    return Gate(name=name, passed=passed, reason=reason, value=value, bound=bound)


def metric_gates(family: Family, rows: Sequence[Row], metrics: Metrics, policy: FamilyPolicy) -> Iterator[Gate]:
    for limits, floor in ((policy.floors, True), (policy.ceilings, False)):
        for name, bound in limits.items():
            gate = _bound(name, name, metrics.get(name), bound, floor=floor)
            if gate.value is not None:
                spread = resampled(lambda drawn: family.metric(name, drawn), rows, resamples=INTERVAL_RESAMPLES)  # noqa: B023
                gate = gate.model_copy(update={"interval": bounds(spread[:, 0])})
            yield gate


def size_gate(rows: Sequence[Row], policy: FamilyPolicy) -> Gate:
    groups = len({row.group for row in rows})
    return Gate(
        name="test size",
        passed=len(rows) >= policy.least_samples and groups >= policy.least_groups,
        reason=f"The test set has {len(rows)} samples in {groups} groups; "
        f"the policy asks for {policy.least_samples} in {policy.least_groups}.",
    )


def _by_slice(rows: Sequence[Row]) -> dict[str, list[Row]]:
    parts = defaultdict(list)
    for row in rows:
        for name in row.slices:
            parts[name].append(row)
    return parts


def slices(family: Family, rows: Sequence[Row], champion: Sequence[Row], named: Sequence[str] = ()) -> list[Slice]:
    """The largest parts of the test set, and those that are `named`."""
    parts, theirs = _by_slice(rows), _by_slice(champion)
    largest = sorted((name for name in parts if len(parts[name]) < len(rows)), key=lambda name: -len(parts[name]))
    return [
        Slice(
            name=name,
            samples=len(parts[name]),
            groups=len({row.group for row in parts[name]}),
            metrics=metrics_of(family, parts[name]),
            champion=finite(family.metric(family.primary, [r.values for r in theirs[name]])) if theirs[name] else None,
        )
        for name in sorted({*largest[:MOST_SLICES], *(name for name in named if name in parts)})
    ]


def slice_gates(found: Sequence[Slice], floors: Mapping[str, Mapping[str, float]]) -> Iterator[Gate]:
    metrics = {part.name: part.metrics for part in found}
    for name, limits in floors.items():
        for metric, bound in limits.items():
            if name in metrics:
                yield _bound(f"{metric} where {name}", f"Where {name}, {metric}", metrics[name].get(metric), bound)
            else:
                yield Gate(name=f"{metric} where {name}", passed=False, reason=f"No test photo has {name}.")


def _leaks(test: Sequence[Sample], learnt: Sequence[Sample]) -> dict[str, list[Sample]]:
    """The test photos that leak, by the evidence for it. Each is listed once, under its strongest."""
    both = [*test, *learnt]
    files = {sha for sample in learnt for sha in sample.files}
    assets = {sample.asset for sample in learnt} - {""}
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


def leaked(test: Sequence[Sample], learnt: Sequence[Sample]) -> set[str]:
    """Returns the digests of the test photos that show what a model learnt from.

    Such a photo shares a picture (also as a near copy), a tower id, an orbit or cluster, a visit or a run of frames
    with a learnt one. Neighbours on either side of a cut through a long line or series do not count.
    """
    return {sample.sha256 for samples in _leaks(test, learnt).values() for sample in samples}


def _unchecked(test: Sequence[Sample], learnt: Sequence[Sample]) -> str:
    """A sentence on the photos that lack what the leakage gate compares."""

    def lacking(samples: Sequence[Sample]) -> str:
        positions = sum(not sample.position for sample in samples)
        times = sum(sample.taken is None for sample in samples)
        ids = sum(not sample.asset for sample in samples)
        return f"{positions} have no position, {times} no time and {ids} no tower id"

    return (
        f"What it could not check: of {len(test)} test photos, {lacking(test)}; "
        f"of {len(learnt)} learnt photos, {lacking(learnt)}."
    )


def _beside_cuts(test: Sequence[Sample], learnt: Sequence[Sample]) -> int:
    """How many test photos were taken close to a learnt one."""
    tree = KDTree(earth_points([sample.position for sample in learnt if sample.position]))
    distances, _ = tree.query(earth_points([sample.position for sample in test if sample.position]))
    return int((distances <= NEIGHBOUR_METRES).sum())


def leakage_gate(test: Sequence[Sample], learnt: Sequence[Sample]) -> Gate:
    """Fails if any test photo is `leaked`. The reason counts the photos with no position, time or tower id."""
    leaks = _leaks(test, learnt)
    if leaks:
        found = [sample for samples in leaks.values() for sample in samples]
        kinds = ", ".join(f"{len(samples)} by {evidence}" for evidence, samples in leaks.items())
        reason = (
            f"{len(found)} test photos, such as {found[0].source}, show what trained or tuned this model: {kinds}. "
            "`linewarden retrain` regroups the photos, which takes these out of the test set."
        )
    else:
        reason = "No test photo shares a picture, tower id, place, time or run of frames with one that trained or "
        reason += "tuned this model."
        close = _beside_cuts(test, learnt)
        if close:
            reason += f" {close} lie within {NEIGHBOUR_METRES:g} m of one, at the next tower or across a cut in a line."
    return Gate(name="leakage", passed=not leaks, reason=f"{reason} {_unchecked(test, learnt)}")


def comparison_gate(name: str, comparison: Comparison, metric: str, margin: float) -> Gate:
    reason = f"{comparison.verdict.capitalize()}. Against version {comparison.version}, the {name}, "
    if comparison.interval and comparison.difference is not None:
        reason += (
            f"{metric} differs by {comparison.difference:+.4f}, and with {CONFIDENCE:.0%} confidence by at least "
            f"{comparison.interval[0]:+.4f}; the margin is {margin:g}."
        )
    else:
        reason += "too few test photos are new to it."
    if comparison.left_out:
        reason += f" {comparison.left_out} test photos that trained it were left out."
    passed = comparison.verdict in ("better", "no worse")
    return Gate(
        name=name,
        passed=passed,
        reason=reason,
        value=comparison.difference,
        bound=-margin,
        interval=comparison.interval,
    )
