"""A study's plots: its history, the score along each hyperparameter, and how much each of them matters."""

import tempfile
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

import optuna
from optuna.trial import FrozenTrial, TrialState

from tasks.core.workspace import Workspace
from tasks.domain.drawing import plot
from tasks.domain.recipes import Knob
from tasks.training.tuning.search import FINISHED, Point, as_study, points_of, pooled

EARLIER_COLOUR = "#b0b8c0"
WINNER = {"marker": "*", "markersize": 16, "linestyle": "", "color": "#106b3c", "label": "winner"}


def importance(points: Sequence[Point], knobs: Sequence[Knob]) -> dict[str, float]:
    """Return each knob's share of the differences between these scores. It is empty if they are all the same."""
    if len({point.score for point in points}) < 2:
        return {}
    study = as_study(points, knobs, optuna.samplers.RandomSampler())
    return optuna.importance.get_param_importances(study, evaluator=optuna.importance.PedAnovaImportanceEvaluator())


def _draw_history(trials: Sequence[FrozenTrial], winner: int, metric: str, out: Path) -> None:
    scores = {number: trial.values[0] for number, trial in enumerate(trials, 1) if trial.state == TrialState.COMPLETE}
    with plot(out, "Tuning history", "Trial", metric) as axes:
        axes.step(list(scores), list(accumulate(scores.values(), max)), where="post", label="best so far")
        axes.plot(list(scores), list(scores.values()), "o", label="trial")
        if winner:
            axes.plot(winner, scores[winner], **WINNER)  # type: ignore[arg-type]
        stopped = [number for number in range(1, len(trials) + 1) if number not in scores]
        if stopped:
            axes.plot(stopped, [0.03] * len(stopped), "x", transform=axes.get_xaxis_transform(), label="stopped early")
        axes.locator_params("x", integer=True)


def _draw_slice(knob: Knob, trials: Sequence[FrozenTrial], earlier: Sequence[Point], metric: str, out: Path) -> None:
    complete = [trial for trial in trials if trial.state == TrialState.COMPLETE and knob.name in trial.params]
    with plot(out, f"Score by {knob.name}", knob.name, metric) as axes:
        if earlier:
            places, scores = [point.values[knob.name] for point in earlier], [point.score for point in earlier]
            axes.plot(places, scores, "o", color=EARLIER_COLOUR, label="earlier studies, shifted to this one")
        axes.plot([one.params[knob.name] for one in complete], [one.values[0] for one in complete], "o", label="trial")
        if knob.log and not knob.choices:
            axes.set_xscale("log")
            axes.set_xlim(knob.span[0] / 1.2, knob.span[1] * 1.2)
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter("")
            axes.set_xticks([float(f"{knob.span[0] * (knob.span[1] / knob.span[0]) ** (i / 4):.2g}") for i in range(5)])


def keep_plots(
    workspace: Workspace,
    study: optuna.Study,
    knobs: Sequence[Knob],
    earlier: Sequence[Sequence[Point]],
    winner: int,
    primary: str,
) -> None:
    """Put a study's plots into the store, and their digests and the importances among its attributes."""
    trials = study.get_trials(states=FINISHED)
    own = points_of(trials, knobs)
    points = pooled([own, *earlier])
    shares = importance(points, knobs)
    metric = f"Validation {primary} of a short run"
    with tempfile.TemporaryDirectory() as scratch:
        _draw_history(trials, winner, metric, Path(scratch, "history.png"))
        for knob in knobs:
            _draw_slice(knob, trials, points[len(own) :], metric, Path(scratch, f"score-by-{knob.name}.png"))
        with plot(Path(scratch, "importance.png"), f"Importance, from {len(points)} trials", "Share") as axes:
            axes.barh([knob.name for knob in knobs], [shares.get(knob.name, 0) for knob in knobs], height=0.4)
            axes.set(xlim=(0, 1), ylim=(-1, len(knobs)))
            if not shares:
                axes.text(0.5, 0.8, "All trials scored the same.", ha="center", transform=axes.transAxes)
        plots = {file.stem: workspace.store.put(file.read_bytes()) for file in sorted(Path(scratch).iterdir())}
    study.set_user_attr("importance", {name: float(share) for name, share in shares.items()})
    study.set_user_attr("plots", plots)
