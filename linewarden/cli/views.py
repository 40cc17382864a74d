"""Reviews and lineage in the terminal."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from rich.tree import Tree

from linewarden.cli import output
from linewarden.cli.training import show_gates
from tasks.ledger.records import JUDGED_GROUPS, Slice, SuiteRun, TuningRecord
from tasks.lineage.backward import Act, DataEvent, Lineage

if TYPE_CHECKING:
    from tasks.lineage.between import Difference
    from tasks.lineage.review import Review

LISTED = 10


def _pairs(values: Mapping[str, object]) -> str:
    return ", ".join(
        f"{key} {value:.4g}" if isinstance(value, float) else f"{key} {value}" for key, value in values.items()
    )


def _by(act: Act) -> str:
    return f"{act.actor} ({'signed' if act.signed else 'self-asserted'}), {output.local(act.time)}, entry {act.entry}"


def _branch(parent: Tree, title: str, leaves: Iterable[str] = ()) -> Tree:
    branch = parent.add(output.text(title, "bold" if parent.guide_style == "dim" else ""), guide_style="none")
    for leaf in leaves:
        branch.add(output.text(leaf))
    return branch


def _suite_run(run: SuiteRun | None) -> list[str]:
    if not run:
        return []
    digests = f"suite {run.suite_sha256[:12]}, result {run.result_sha256[:12]}"
    return [f"{run.met} of {run.checked} expectations of the suite {run.suite} met ({digests})"]


def _data(parent: Tree, events: Sequence[DataEvent]) -> None:
    for event in events:
        quarantined = [f"quarantined {path}: {why}" for path, why in list(event.quarantined.items())[:LISTED]]
        lines = [*filter(None, [event.reason]), *_suite_run(event.suite_run), *quarantined, *event.drift]
        _branch(parent, f"{event.summary}: {_by(event)}", lines)


def _trials(tuning: TuningRecord) -> list[str]:
    return [
        f"trial {trial.number}: {_pairs(trial.values)}: {trial.state if trial.score is None else f'{trial.score:.4f}'}"
        + ("" if trial.full_score is None else f", in full {trial.full_score:.4f}")
        + (" (winner)" if trial.number == tuning.winner else "")
        for trial in tuning.trials
    ]


def show_tuning(title: str, tuning: TuningRecord) -> None:
    rows = (
        (
            one.number,
            _pairs(one.values),
            one.state if one.score is None else one.score,
            one.full_score,
            "winner" * (one.number == tuning.winner),
        )
        for one in tuning.trials
    )
    output.table(title, ["Trial", "Values", "Validation", "In full", ""], rows)
    if tuning.earlier_trials:
        output.show(f"It started from {tuning.earlier_trials} trials of earlier studies.")
    if len(tuning.importance) > 1:
        output.show(f"Importance: {_pairs(tuning.importance)}")


def show_lineage(model: Lineage) -> None:
    state = model.state + (", self-approved" if model.self_approved else "")
    tree = Tree(output.text(f"{model.family} {model.version}: {state}", "bold"), guide_style="dim")
    made = [f"registered by {_by(model.registered)}", f"authors: {', '.join(model.authors)}"]
    digests = [f"model {model.model_sha256}", f"weights {model.weights_sha256}"]
    digests += [f"pretrained {name} {digest}" for name, digest in model.pretrained.items()]
    _branch(tree, f"Recipe {model.recipe}, preset {model.preset}, seed {model.seed}", made + digests)
    _data(_branch(tree, f"Data {model.data_version}: {_pairs(model.photos)}", _suite_run(model.suite_run)), model.data)
    stages = _branch(tree, "Stages")
    for stage in model.stages:
        files = [
            f"{way} {path} {md5}"
            for way, side in (("in", stage.inputs), ("out", stage.outputs))
            for path, md5 in side.items()
        ]
        _branch(stages, f"{stage.name}, code {stage.code}", [*filter(None, [_pairs(stage.settings)]), *files])
    if model.tuning:
        _branch(tree, f"Tuning study {model.tuning.study}", _trials(model.tuning))
    run = [f"commit {model.commit}", f"Prefect run {model.prefect_run}", f"MLflow run {model.mlflow_run}"]
    run += [f"flags: {_pairs(model.flags)}"] if model.flags else []
    run += [f"{name} had uncommitted changes, which the run committed" for name in model.uncommitted]
    _branch(tree, "Run", [*run, _pairs(model.libraries), _pairs(model.machine)])
    gates = _branch(tree, "Gates")
    for report in model.gates:
        _branch(
            gates, f"{'passed' if report.passed else 'failed'}: {_by(report)}", (gate.reason for gate in report.gates)
        )
    decisions = (f"{d.action} by {_by(d)}: {d.reason}" for d in model.decisions)
    _branch(tree, "Decisions" if model.decisions else "No decision yet", decisions)
    output.show(tree)


def show_slices(slices: Sequence[Slice], primary: str) -> None:
    rows = (
        (s.name, s.samples, s.groups, s.metrics[primary], s.champion, "too few to judge" * (s.groups < JUDGED_GROUPS))
        for s in slices
    )
    output.table("Slices", ["Slice", "Samples", "Groups", primary, "Champion", ""], rows)


def show_difference(changes: Difference) -> None:
    for what in ("added", "removed", "relabelled"):
        names = getattr(changes, what)
        title = f"Photos {what}: {len(names)}" + (
            f" (the first {LISTED}; --json lists all)" if len(names) > LISTED else ""
        )
        output.table(title, ["Photo"], ([name] for name in names[:LISTED]))
    for what in ("settings", "policy", "code"):
        rows = ((key, str(old), str(new)) for key, (old, new) in getattr(changes, what).items())
        output.table(f"Changes in {what}", ["", "Before", "After"], rows)


def show_review(found: Review) -> None:
    model = found.model
    old = found.champion_metrics or {}
    output.show(output.text(f"{model.family} {model.version} ({model.recipe}): {found.verdict}", "bold"))
    output.show(f"Authors: {', '.join(model.authors)}. Candidates that this test set has judged: {found.judged}.")
    show_gates("Gates", found.report.gates)
    if found.lacks:
        output.show(output.text(found.lacks, "yellow"))
    metrics = ((name, value, old.get(name)) for name, value in found.report.metrics.items())
    output.table("Test metrics", ["Metric", "Candidate", "Champion"], metrics)
    show_slices(found.report.slices, found.primary)
    for title, examples in (("Got worse" if old else "Hardest photos", found.worse), ("Got better", found.better)):
        output.table(title, ["Photo", "Candidate", "Champion"], ((e.name, e.candidate, e.champion) for e in examples))
    if found.changes:
        show_difference(found.changes)
    tree = Tree(output.text("\nHow it was made", "bold"), guide_style="dim")
    _data(_branch(tree, "New data" if found.deliveries else "No new data"), found.deliveries)
    if model.tuning:
        _branch(tree, "Tuning", _trials(model.tuning))
    _branch(tree, "Model card", [*filter(None, [_pairs(model.spec), found.notice]), f"digest {model.model_sha256}"])
    output.show(tree)
