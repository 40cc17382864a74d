"""The gates, written once for all families. Each says in a sentence why it passed or failed, and fails closed."""

from collections.abc import Iterator, Mapping, Sequence

from tasks.datasets.grouping.places import NEIGHBOUR_METRES
from tasks.domain.samples import Sample
from tasks.evaluation.bootstrap import CONFIDENCE, bounds, resampled
from tasks.evaluation.leakage import count_beside_cuts, leaks_by_evidence
from tasks.evaluation.scoring import Row
from tasks.family import Family
from tasks.ledger.records import Comparison, Gate, Metrics, Slice
from tasks.settings.policy import ModelPolicy

INTERVAL_RESAMPLES = 200


def _bound(name: str, subject: str, value: float | None, bound: float, *, floor: bool = True) -> Gate:
    kind = "floor" if floor else "ceiling"
    if value is None:
        return Gate(name=name, passed=False, bound=bound, reason=f"{subject} could not be measured.")
    passed = value >= bound if floor else value <= bound
    relation = "meets" if passed else "is below" if floor else "is above"
    reason = f"{subject} of {value:.4f} {relation} the {kind} of {bound:g}."
    return Gate(name=name, passed=passed, reason=reason, value=value, bound=bound)


def metric_gates(family: Family, rows: Sequence[Row], metrics: Metrics, policy: ModelPolicy) -> Iterator[Gate]:
    for limits, floor in ((policy.floors, True), (policy.ceilings, False)):
        for name, bound in limits.items():
            gate = _bound(name, name, metrics.get(name), bound, floor=floor)
            if gate.value is not None:
                spread = resampled(lambda drawn: family.metric(name, drawn), rows, resamples=INTERVAL_RESAMPLES)  # noqa: B023
                gate = gate.model_copy(update={"interval": bounds(spread[:, 0])})
            yield gate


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
                yield _bound(f"{metric} where {name}", f"Where {name}, {metric}", metrics[name].get(metric), bound)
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
