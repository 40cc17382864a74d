"""Takes one version through all gates, on today's test set and policy, and records the report."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from tasks.core.errors import DataError
from tasks.core.workspace import GATES, Workspace
from tasks.datasets.expectations.project import commit_suites
from tasks.datasets.restoring import photos_at
from tasks.datasets.versions import samples_of, training_samples
from tasks.domain.samples import Sample
from tasks.evaluation.bootstrap import compare
from tasks.evaluation.leakage import leaked
from tasks.evaluation.scoring import Row, encode_rows, finite, metrics_of, score_split
from tasks.evaluation.slices import slices
from tasks.formats.manifest import in_split
from tasks.inference.loading import load_predictor, runnable
from tasks.inference.onnx_graph import make_graph
from tasks.ledger.chain import Entry, Ledger
from tasks.ledger.history import History, ModelHistory, Version
from tasks.ledger.records import Comparison, Gate, GateReport
from tasks.promotion import gates
from tasks.promotion.decision_gates import Pairing, against_versions, needless_change_gates
from tasks.promotion.isolated_run import isolated_gates
from tasks.settings.authors import changers, suite_changers
from tasks.settings.models import Model
from tasks.settings.policy import ModelPolicy, load_policy
from tasks.versioning.git import Git


def _pairing(
    workspace: Workspace,
    model: Model,
    history: ModelHistory,
    number: int,
    test: Sequence[Sample],
    photos: Path,
    rows: Sequence[Row],
) -> tuple[Pairing, int]:
    """Scores another version. The number counts the test photos that trained it, and are left out."""
    rival = history.version(number)
    left_out = leaked(test, training_samples(workspace, history.data_at(rival.record.data_entry)))
    scored = score_split(workspace, model, runnable(workspace.store, rival), test, photos)
    ours, theirs = ([row for row in side if row.photo not in left_out] for side in (rows, scored))
    return Pairing(number, ours, theirs), len(left_out)


def _comparison(workspace: Workspace, model: Model, pairing: Pairing, left_out: int, margin: float) -> Comparison:
    difference = compare(partial(model.family.metric, model.family.primary), pairing.ours, pairing.theirs, margin)
    return Comparison(
        version=pairing.version,
        verdict=difference.verdict,
        difference=finite(difference.value),
        interval=difference.interval,
        left_out=left_out,
        rows=workspace.store.put(encode_rows(pairing.theirs)),
    )


def _comparison_gates(
    model: Model, title: str, rivals: Sequence[tuple[Comparison, Pairing]], policy: ModelPolicy
) -> list[Gate]:
    """Each metric is held against the rival that is best on it."""
    if not rivals:
        return []
    best = min((comparison for comparison, _ in rivals), key=lambda comparison: comparison.difference or 0)
    ranking = gates.comparison_gate(title, best, model.family.primary, policy.margin)
    return [ranking, *against_versions(model.family, title, [pairing for _, pairing in rivals], policy)]


def _graph(workspace: Workspace, model: Model, version: Version, sample: Sample, photos: Path) -> str | None:
    """A version keeps the graph that it got first."""
    if version.report and version.report.graph:
        return version.report.graph
    predictor = (
        load_predictor(model.family, workspace.store.model(version.record.model_sha256))
        if model.family.answer
        else None
    )
    content = make_graph(model.family, predictor, model.family.test_pictures(sample, photos)[0]) if predictor else None
    return workspace.store.put(content) if content else None


def _report(
    workspace: Workspace, model: Model, all_history: History, number: int, test: Sequence[Sample], photos: Path
) -> GateReport:
    history = all_history[model.name]
    registered = history.version(number).record
    data = history.data[-1]
    with workspace.lock("git"):
        whole = load_policy(workspace.root)
        policy = whole.of(model.name)
        workspace.commit([GATES], "Change the gate policy")
        commit_suites(workspace, model)
        commit = Git(workspace.root).pin_head()
        since = history.version(None).approved_report.commit if history.champion else None
        authors = changers(workspace, GATES, model.name, since) | suite_changers(workspace, model, since)
    graph = _graph(workspace, model, history.version(number), test[0], photos)
    candidate = runnable(workspace.store, history.version(number), graph)
    rows = score_split(workspace, model, candidate, test, photos)
    metrics = metrics_of(model.family, rows)
    trained_on = training_samples(workspace, history.data_at(registered.data_entry))
    groups = gates.class_groups(model.family, test, trained_on)
    results = list(gates.metric_gates(model.family, rows, metrics, policy, groups))
    results += needless_change_gates(workspace, all_history, model, candidate, policy)
    results.append(gates.size_gate(rows, policy))
    results.append(gates.class_size_gate(groups, policy))

    rivals = {}
    for rival in (history.champion, *history.former):
        if rival and rival != number:
            pairing, left_out = _pairing(workspace, model, history, rival, test, photos, rows)
            rivals[rival] = _comparison(workspace, model, pairing, left_out, policy.margin), pairing
    champion = rivals.pop(history.champion or 0, None)
    results += _comparison_gates(model, "champion", [champion] if champion else [], policy)
    former = [rival for rival in rivals.values() if rival[0].difference is not None]
    results += _comparison_gates(model, "best former champion", former, policy)

    parts = slices(model.family, rows, champion[1].theirs if champion else [], list(policy.slices))
    results += gates.slice_gates(parts, policy.slices)
    results.append(gates.leakage_gate(test, trained_on))
    results += isolated_gates(model, candidate, photos, test, rows, policy.latency_ms)
    return GateReport(
        version=number,
        model_sha256=registered.model_sha256,
        passed=all(gate.passed for gate in results),
        gates=tuple(results),
        metrics=metrics,
        slices=tuple(parts),
        comparison=champion[0] if champion else None,
        rows=workspace.store.put(encode_rows(rows)),
        graph=graph,
        data_entry=data.number,
        test=data.record.splits["test"],
        policy=whole.bound(model.name),
        champion=history.champion,
        commit=commit,
        authors=tuple(sorted(authors)),
    )


def gate_version(workspace: Workspace, model: Model, number: int) -> Entry[GateReport]:
    workspace.pull()
    history = History.of(workspace)
    history[model.name].version(number)
    data = history[model.name].data[-1].record
    test = in_split(samples_of(workspace, data), "test")
    if not test:
        raise DataError(f"{model.name} has no test photos. Ingest some with `--split test`.")
    with photos_at(workspace, model.name, data, test) as photos:
        report = _report(workspace, model, history, number, test, photos)
    ledger = Ledger(workspace)
    entry = ledger.append(model.name, lambda _: report)
    ledger.commit_head(f"Gate {model.name} {number}: {'passed' if report.passed else 'failed'}")
    return entry
