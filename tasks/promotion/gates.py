"""The gates, written once for all families. Each says in a sentence why it passed or failed, and fails closed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from tasks.datasets.grouping.places import NEIGHBOUR_METRES
from tasks.domain.samples import Sample
from tasks.evaluation.bootstrap import CONFIDENCE, bounds, resampled, wilson_interval
from tasks.evaluation.leakage import count_beside_cuts, leaks_by_evidence
from tasks.evaluation.scoring import Row
from tasks.family import Family
from tasks.ledger.records import Comparison, Gate, Metrics, Slice
from tasks.settings.policy import ModelPolicy

INTERVAL_RESAMPLES = 200


def bound_gate(name: str, subject: str, value: float | None, bound: float, *, floor: bool = True) -> Gate:
    """Return the gate of a value against a floor or a ceiling. A value that is missing fails."""
    kind = "floor" if floor else "ceiling"
    if value is None:
        return Gate(name=name, passed=False, bound=bound, reason=f"{subject} could not be measured.")
    passed = value >= bound if floor else value <= bound
    relation = "meets" if passed else "is below" if floor else "is above"
    reason = f"{subject} of {value:.4f} {relation} the {kind} of {bound:g}."
    return Gate(name=name, passed=passed, reason=reason, value=value, bound=bound)


def class_groups(family: Family, test: Sequence[Sample], trained_on: Sequence[Sample]) -> dict[str, int]:
    """Return, for each class of these photos, how many groups of the test set show it."""
    groups = defaultdict(set)
    for sample in test:
        for label in family.labels(sample):
            groups[label].add(sample.group or sample.sha256)
    return {name: len(groups[name]) for name in family.classes([*trained_on, *test])}


def _interval(family: Family, name: str, value: float, rows: Sequence[Row], groups: int) -> tuple[float, float] | None:
    """Resampling gives no width where no case is wrong, so the interval also spans Wilson's for so many groups."""
    if groups < 2:
        return None
    drawn = bounds(resampled(partial(family.measure, name), rows, resamples=INTERVAL_RESAMPLES)[:, 0])
    if not drawn or name in family.in_decibels or not 0 <= value <= 1:
        return drawn
    low, high = wilson_interval(value, groups)
    return min(drawn[0], low), max(drawn[1], high)


def metric_gates(
    family: Family, rows: Sequence[Row], metrics: Metrics, policy: ModelPolicy, groups: Mapping[str, int]
) -> Iterator[Gate]:
    """Yield a gate for each floor and ceiling. `groups` is from `class_groups`: the rarest class sets the intervals."""
    values = [row.values for row in rows]
    rarest = min(filter(None, groups.values()), default=0)
    for limits, floor in ((policy.floors, True), (policy.ceilings, False)):
        for name, bound in limits.items():
            for part in family.gated_parts(name, values):
                gate = bound_gate(part, part, metrics.get(part), bound, floor=floor)
                if gate.value is not None:
                    gate = gate.model_copy(update={"interval": _interval(family, part, gate.value, rows, rarest)})
                yield gate


def class_size_gate(groups: Mapping[str, int], policy: ModelPolicy) -> Gate:
    """Fails unless each class is tested on enough groups: two faults on one tower are one case."""
    least = policy.groups_of_each_class
    counts = ", ".join(f"{name} {count}" for name, count in groups.items())
    reason = f"Groups of test photos by class: {counts}. The policy asks for {least} of each."
    scarce = [name for name, count in groups.items() if count < least]
    if scarce:
        reason += f" Ingest photos of {' and '.join(scarce)} from other towers with `--split test`."
    return Gate(name="class size", passed=not scarce, reason=reason, value=min(groups.values(), default=0), bound=least)


def size_gate(rows: Sequence[Row], policy: ModelPolicy) -> Gate:
    groups = len({row.group for row in rows})
    return Gate(
        name="test size",
        passed=len(rows) >= policy.least_samples and groups >= policy.least_groups,
        reason=f"The test set has {len(rows)} samples in {groups} groups; "
        f"the policy asks for {policy.least_samples} in {policy.least_groups}.",
    )


def slice_gates(found: Sequence[Slice], floors: Mapping[str, Mapping[str, float]]) -> Iterator[Gate]:
    metrics = {part.name: part.metrics for part in found}
    for name, limits in floors.items():
        for metric, bound in limits.items():
            if name in metrics:
                yield bound_gate(f"{metric} where {name}", f"Where {name}, {metric}", metrics[name].get(metric), bound)
            else:
                yield Gate(name=f"{metric} where {name}", passed=False, reason=f"No test photo has {name}.")


def _unchecked(test: Sequence[Sample], trained_on: Sequence[Sample]) -> str:
    """Counts the photos that lack what the leakage gate compares."""

    def lacking(samples: Sequence[Sample]) -> str:
        positions = sum(not sample.position for sample in samples)
        times = sum(sample.taken is None for sample in samples)
        ids = sum(not sample.asset for sample in samples)
        return f"{positions} lack a position, {times} a time and {ids} a tower id"

    return (
        f"Of {len(test)} test photos, {lacking(test)}. "
        f"Of {len(trained_on)} training and validation photos, {lacking(trained_on)}."
    )


def leakage_gate(test: Sequence[Sample], trained_on: Sequence[Sample]) -> Gate:
    """Fails if any test photo is `leaked`. The reason counts the photos with no position, time or tower id."""
    leaks = leaks_by_evidence(test, trained_on)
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
        close = count_beside_cuts(test, trained_on)
        if close:
            reason += f" {close} lie within {NEIGHBOUR_METRES:g} m of one, at the next tower or across a cut in a line."
    return Gate(name="leakage", passed=not leaks, reason=f"{reason} {_unchecked(test, trained_on)}")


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
