"""Takes one version through all gates, on today's test set and policy, and records the report."""

from collections.abc import Sequence
from pathlib import Path

from tasks.core.errors import DataError
from tasks.core.workspace import GATES, Workspace
from tasks.datasets.restoring import photos_at
from tasks.datasets.versions import samples_of, training_samples
from tasks.domain.samples import Sample
from tasks.evaluation.bootstrap import compare
from tasks.evaluation.leakage import leaked
from tasks.evaluation.scoring import Row, encode_rows, finite, metrics_of, score_split
from tasks.evaluation.slices import slices
from tasks.formats.manifest import in_split
from tasks.inference.loading import load_predictor, version_files
from tasks.inference.onnx_graph import make_graph
from tasks.ledger.chain import Entry, Ledger
from tasks.ledger.history import History, ModelHistory, Version
from tasks.ledger.records import Comparison, GateReport
from tasks.promotion import gates
from tasks.promotion.isolated_run import isolated_gates
from tasks.settings.authors import changers
from tasks.settings.models import Model
from tasks.settings.policy import load_policy
from tasks.versioning.git import Git


def _against(
    workspace: Workspace,
    model: Model,
    history: ModelHistory,
    number: int,
    test: Sequence[Sample],
    photos: Path,
    rows: Sequence[Row],
    margin: float,
) -> tuple[Comparison, list[Row]]:
    """The comparison with another version, on the test photos that did not train it; and its rows on those."""
    rival = history.version(number).record
    left_out = leaked(test, training_samples(workspace, history.data_at(rival.data_entry)))
    scored = score_split(workspace, model, workspace.store.model(rival.model_sha256), test, photos)
    ours, theirs = ([row for row in side if row.photo not in left_out] for side in (rows, scored))
    difference = compare(lambda drawn: model.family.metric(model.family.primary, drawn), ours, theirs, margin)
    comparison = Comparison(
        version=number,
        verdict=difference.verdict,
        difference=finite(difference.value),
        interval=difference.interval,
        left_out=len(left_out),
        rows=workspace.store.put(encode_rows(theirs)),
    )
    return comparison, theirs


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
    workspace: Workspace, model: Model, history: ModelHistory, number: int, test: Sequence[Sample], photos: Path
) -> GateReport:
    registered = history.version(number).record
    data = history.data[-1]
    with workspace.lock("git"):
        whole = load_policy(workspace.root)
        policy = whole.of(model.name)
        workspace.commit([GATES], "Change the gate policy")
        commit = Git(workspace.root).pin_head()
        since = history.version(None).approved_report.commit if history.champion else None
        authors = changers(workspace, GATES, model.name, since)
    folder = workspace.store.model(registered.model_sha256)
    rows = score_split(workspace, model, folder, test, photos)
    metrics = metrics_of(model.family, rows)
    results = [*gates.metric_gates(model.family, rows, metrics, policy), gates.size_gate(rows, policy)]

    rivals = {
        rival: _against(workspace, model, history, rival, test, photos, rows, policy.margin)
        for rival in (history.champion, *history.former)
        if rival and rival != number
    }
    comparison, champion_rows = rivals.pop(history.champion or 0, (None, []))
    if comparison:
        results.append(gates.comparison_gate("champion", comparison, model.family.primary, policy.margin))
    former = [found for found, _ in rivals.values() if found.difference is not None]
    if former:
        best = min(former, key=lambda found: found.difference or 0)
        results.append(gates.comparison_gate("best former champion", best, model.family.primary, policy.margin))

    parts = slices(model.family, rows, champion_rows, list(policy.slices))
    results += gates.slice_gates(parts, policy.slices)
    results.append(gates.leakage_gate(test, training_samples(workspace, history.data_at(registered.data_entry))))
    graph = _graph(workspace, model, history.version(number), test[0], photos)
    results += isolated_gates(
        model, version_files(workspace.store, history.version(number), graph), photos, test, rows, policy.latency_ms
    )
    return GateReport(
        version=number,
        model_sha256=registered.model_sha256,
        passed=all(gate.passed for gate in results),
        gates=tuple(results),
        metrics=metrics,
        slices=tuple(parts),
        comparison=comparison,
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
    history = History.of(workspace)[model.name]
    history.version(number)
    data = history.data[-1].record
    test = in_split(samples_of(workspace, data), "test")
    if not test:
        raise DataError(f"{model.name} has no test photos. Ingest some with `--split test`.")
    with photos_at(workspace, model.name, data, test) as photos:
        report = _report(workspace, model, history, number, test, photos)
    ledger = Ledger(workspace)
    entry = ledger.append(model.name, lambda _: report)
    ledger.commit_head(f"Gate {model.name} {number}: {'passed' if report.passed else 'failed'}")
    return entry
