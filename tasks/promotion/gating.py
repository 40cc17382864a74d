"""Takes one version through all gates, on today's test set and policy, and records the report."""

from collections.abc import Sequence
from pathlib import Path

from tasks.audit.restoring import photos_at
from tasks.errors import DataError
from tasks.family import Family
from tasks.intake.data_set import learnt_from, samples_of
from tasks.intake.manifest import in_split
from tasks.intake.samples import Sample
from tasks.prediction.live import live_files
from tasks.prediction.onnx_graph import make_graph
from tasks.promotion import gates
from tasks.promotion.authors import changers
from tasks.promotion.bootstrap import compare
from tasks.promotion.fresh import fresh_gates
from tasks.promotion.history import FamilyHistory, History, Version
from tasks.promotion.ledger import Entry, Ledger
from tasks.promotion.records import Comparison, GateReport
from tasks.scoring import Row, encode_rows, finite, load_predictor, metrics_of, score_split
from tasks.settings.policy import load_policy
from tasks.workspace import GATES, Workspace


def _against(
    workspace: Workspace,
    family: Family,
    history: FamilyHistory,
    number: int,
    test: Sequence[Sample],
    photos: Path,
    rows: Sequence[Row],
    margin: float,
) -> tuple[Comparison, list[Row]]:
    """The comparison with another version, on the test photos that did not train it; and its rows on those."""
    rival = history.version(number).model
    left_out = gates.leaked(test, learnt_from(workspace, history.data_at(rival.data_entry)))
    scored = score_split(workspace, family, workspace.store.model(rival.model_sha256), test, photos)
    ours, theirs = ([row for row in side if row.photo not in left_out] for side in (rows, scored))
    difference = compare(lambda drawn: family.metric(family.primary, drawn), ours, theirs, margin)
    comparison = Comparison(
        version=number,
        verdict=difference.verdict,
        difference=finite(difference.value),
        interval=difference.interval,
        left_out=len(left_out),
        rows=workspace.store.put(encode_rows(theirs)),
    )
    return comparison, theirs


def _graph(workspace: Workspace, family: Family, version: Version, sample: Sample, photos: Path) -> str | None:
    """A version keeps the graph that it got first."""
    if version.report and version.report.graph:
        return version.report.graph
    model = load_predictor(family, workspace.store.model(version.model.model_sha256)) if family.answer else None
    content = make_graph(family, model, family.test_pictures(sample, photos)[0]) if model else None
    return workspace.store.put(content) if content else None


def _report(
    workspace: Workspace, family: Family, history: FamilyHistory, number: int, test: Sequence[Sample], photos: Path
) -> GateReport:
    model, data = history.version(number).model, history.data[-1]
    with workspace.lock("git"):
        whole = load_policy(workspace.root)
        policy = whole.of(family.name)
        workspace.commit([GATES], "Change the gate policy")
        commit = workspace.git.pin(workspace.git.head())
        since = history.version(None).approved_report.commit if history.champion else None
        authors = changers(workspace, GATES, family.name, since)
    folder = workspace.store.model(model.model_sha256)
    rows = score_split(workspace, family, folder, test, photos)
    metrics = metrics_of(family, rows)
    results = [*gates.metric_gates(family, rows, metrics, policy), gates.size_gate(rows, policy)]

    rivals = {
        rival: _against(workspace, family, history, rival, test, photos, rows, policy.margin)
        for rival in (history.champion, *history.former)
        if rival and rival != number
    }
    comparison, champion_rows = rivals.pop(history.champion or 0, (None, []))
    if comparison:
        results.append(gates.comparison_gate("champion", comparison, family.primary, policy.margin))
    if former := [found for found, _ in rivals.values() if found.difference is not None]:
        best = min(former, key=lambda found: found.difference or 0)
        results.append(gates.comparison_gate("best former champion", best, family.primary, policy.margin))

    slices = gates.slices(family, rows, champion_rows, list(policy.slices))
    results += gates.slice_gates(slices, policy.slices)
    results.append(gates.leakage_gate(test, learnt_from(workspace, history.data_at(model.data_entry))))
    graph = _graph(workspace, family, history.version(number), test[0], photos)
    results += fresh_gates(
        family, live_files(workspace.store, history.version(number), graph), photos, test, rows, policy.latency_ms
    )
    return GateReport(
        version=number,
        model_sha256=model.model_sha256,
        passed=all(gate.passed for gate in results),
        gates=tuple(results),
        metrics=metrics,
        slices=tuple(slices),
        comparison=comparison,
        rows=workspace.store.put(encode_rows(rows)),
        graph=graph,
        data_entry=data.number,
        test=data.record.splits["test"],
        policy=whole.bound(family.name),
        champion=history.champion,
        commit=commit,
        authors=tuple(sorted(authors)),
    )


def gate_version(workspace: Workspace, family: Family, number: int) -> Entry[GateReport]:
    workspace.pull()
    history = History.of(workspace)[family.name]
    history.version(number)
    data = history.data[-1].record
    if not (test := in_split(samples_of(workspace, data), "test")):
        raise DataError(f"{family.name} has no test photos. Ingest some with `--split test`.")
    with photos_at(workspace, family.name, data, test) as photos:
        report = _report(workspace, family, history, number, test, photos)
    ledger = Ledger(workspace)
    entry = ledger.append(family.name, lambda _: report)
    ledger.commit_head(f"Gate {family.name} {number}: {'passed' if report.passed else 'failed'}")
    return entry
