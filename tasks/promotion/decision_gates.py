"""The gates on what a model would report on a flight, beyond floors: against other versions, and on other photos."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from tasks.core.progress import each
from tasks.core.workspace import Workspace
from tasks.datasets.restoring import photos_at
from tasks.datasets.versions import samples_of
from tasks.domain.scores import Values
from tasks.evaluation.bootstrap import Difference, compare
from tasks.evaluation.scoring import Row, finite
from tasks.family import Family
from tasks.formats.manifest import in_split
from tasks.inference.loading import Runnable, load_pipeline
from tasks.ledger.history import History
from tasks.ledger.records import Gate
from tasks.promotion.gates import INTERVAL_RESAMPLES, bound_gate
from tasks.settings.models import Model, model_named, model_names
from tasks.settings.policy import ModelPolicy

MOST_OTHER_PHOTOS = 200
"""Of each other model's test set."""
ROUNDING = 1e-9


@dataclass(frozen=True)
class Pairing:
    """A candidate's and another version's rows on the test photos that trained neither."""

    version: int
    ours: Sequence[Row]
    theirs: Sequence[Row]


def _gain(family: Family, name: str, part: str, pairing: Pairing, margin: float) -> Difference:
    """Positive where the candidate is the better one."""
    sign = -1 if name in family.lower_is_better else 1

    def measure(rows: Sequence[Values]) -> float:
        return sign * family.measure(part, rows)

    return compare(measure, pairing.ours, pairing.theirs, margin, INTERVAL_RESAMPLES)


def _gates_against(family: Family, title: str, pairing: Pairing, margins: Mapping[str, float]) -> Iterator[Gate]:
    ours, theirs = ([row.values for row in side] for side in (pairing.ours, pairing.theirs))
    gains = {
        (name, part): _gain(family, name, part, pairing, margin)
        for name, margin in margins.items()
        for part in family.gated_parts(name, ours)
    }
    finds_more = any(
        gain.verdict == "better" for (name, _), gain in gains.items() if name not in family.lower_is_better
    )
    for (name, part), gain in gains.items():
        gate = partial(Gate, name=f"{part} against the {title}", bound=-margins[name])
        rival = f"version {pairing.version}, the {title}"
        if finite(gain.value) is None:
            yield gate(passed=False, reason=f"{part} could not be compared with {rival}: too few test photos are new.")
            continue
        passed = gain.value >= -margins[name] - ROUNDING
        reason = f"{part} is {family.measure(part, ours):.4f}, against {family.measure(part, theirs):.4f} for {rival}; "
        reason += f"it may be worse by {margins[name]:g}."
        # Else a champion that reports nothing, and so has no false alarm, could never be replaced.
        if not passed and finds_more and name in family.lower_is_better:
            passed = True
            reason += " That is waived, since the candidate finds clearly more faults."
        yield gate(passed=passed, reason=reason, value=gain.value, interval=gain.interval)


def against_versions(family: Family, title: str, pairings: Sequence[Pairing], policy: ModelPolicy) -> list[Gate]:
    """Return a gate for each decision metric, against whichever of these versions is hardest to match on it."""
    margins = {**family.decision_margins, **(policy.margins or {})}
    found = [gate for pairing in pairings for gate in _gates_against(family, title, pairing, margins)]
    hardest_last = sorted(found, key=lambda gate: (gate.passed, gate.value or 0), reverse=True)
    by_name = {gate.name: gate for gate in (*found, *hardest_last)}
    return list(by_name.values())


def needless_change_gates(
    workspace: Workspace, history: History, model: Model, runnable: Runnable, policy: ModelPolicy
) -> Iterator[Gate]:
    """Yield a gate for each model that would be shown what this one changed, on that model's own test photos."""
    metric = model.family.needless_change
    if metric not in policy.ceilings:
        return
    pipeline = load_pipeline(model.family, runnable)
    for name in model_names():
        if model.name not in model_named(name).family.needs or not history[name].data:
            continue
        data = history[name].data[-1].record
        samples = sorted(in_split(samples_of(workspace, data), "test"), key=lambda sample: sample.sha256)
        del samples[MOST_OTHER_PHOTOS:]
        if not samples:
            continue
        with photos_at(workspace, name, data, samples) as folder:
            shown = each(f"{name}: photos", lambda sample: pipeline.show(None, sample.photo(folder)), samples)
            results = (result for _, result in pipeline.run_in_minibatches(shown))
            changed = sum(any(map(model.family.changes, result.known(result.predictions))) for result in results)
        subject = f"On {len(samples)} test photos of {name}, {metric}"
        yield bound_gate(f"{metric} on {name}", subject, changed / len(samples), policy.ceilings[metric], floor=False)
