"""Which values the next trial tries, from what this study and the earlier ones on the same model found."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from tasks.domain.recipes import Knob

Values = Mapping[str, float]
"""Hyperparameters by `STAGE.KEY`."""
FINISHED = (TrialState.COMPLETE, TrialState.PRUNED)
IN_FULL = "in_full"
"""The attribute of a study that has, by a trial's number, the result of training its values in full."""


@dataclass(frozen=True)
class Point:
    """A trial's hyperparameters with its score."""

    values: Values
    score: float


def distributions(knobs: Sequence[Knob]) -> dict[str, BaseDistribution]:
    """Return the knobs as Optuna's search space."""

    def of(knob: Knob) -> BaseDistribution:
        low, high = knob.span
        if knob.choices:
            return CategoricalDistribution(knob.choices)
        return (
            IntDistribution(int(low), int(high), knob.log) if knob.integer else FloatDistribution(low, high, knob.log)
        )

    return {knob.name: of(knob) for knob in knobs}


def result_in_full(attributes: Mapping[str, Any], trial: FrozenTrial) -> dict[str, Any]:
    """Return what a study's attributes say of a trial's training in full, which is nothing if it had none."""
    return attributes.get(IN_FULL, {}).get(str(trial.number), {})


def points_of(
    trials: Sequence[FrozenTrial], knobs: Sequence[Knob], in_full: Mapping[str, Any] | None = None
) -> list[Point]:
    """Return one study's trials that lie in today's space.

    One that was pruned, diverged or is still running counts as the study's worst, so that the next goes elsewhere.
    One that was also trained `in_full` stands against the first trial as it did there.
    """
    scores = {trial.number: trial.values[0] for trial in trials if trial.state == TrialState.COMPLETE}
    full = {int(number): (result["rank"] or [-math.inf])[0] for number, result in (in_full or {}).items()}
    if full:
        first = min(full)
        scores |= {number: scores[first] + score - full[first] for number, score in full.items() if number != first}
    scores = {number: score for number, score in scores.items() if math.isfinite(score)}
    points = []
    for trial in trials if scores else ():
        values = {knob.name: trial.params.get(knob.name, math.nan) for knob in knobs}
        if all(knob.name in trial.params and knob.nearest(values[knob.name]) == values[knob.name] for knob in knobs):
            points.append(Point(values, scores.get(trial.number, min(scores.values()))))
    return points


def pooled(studies: Sequence[Sequence[Point]]) -> list[Point]:
    """Return the points of all these studies, newest first, on the scale of the newest.

    Other photos shift all of a study's scores. Each study starts with the last one's winner, so the values that two
    have both tried give that shift.
    """
    pool: list[Point] = []
    for study in filter(None, studies):
        gaps = [newer.score - point.score for point in study for newer in pool if newer.values == point.values]
        if pool and not gaps:
            gaps = [fmean(point.score for point in pool) - fmean(point.score for point in study)]
        shift = fmean(gaps or [0])
        pool += [Point(point.values, point.score + shift) for point in study]
    return pool


def as_study(points: Sequence[Point], knobs: Sequence[Knob], sampler: optuna.samplers.BaseSampler) -> optuna.Study:
    """Return a study in memory that has these points as its trials."""
    study = optuna.create_study(direction="maximize", sampler=sampler)
    space = distributions(knobs)
    study.add_trials(optuna.create_trial(params=dict(p.values), distributions=space, value=p.score) for p in points)
    return study


def _neighbours(knobs: Sequence[Knob], centre: Values) -> Iterator[Values]:
    """Yield values that differ from `centre` in one knob, by half the way to either end of its space.

    The last stage's knobs come first, since those trials reuse the stages before it.
    """
    for knob in reversed(knobs):
        value = centre[knob.name]
        for end in reversed((knob.choices[0], knob.choices[-1]) if knob.choices else knob.span):
            half = math.sqrt(value * end) if knob.log else (value + end) / 2
            moved = knob.nearest(half)
            yield {**centre, knob.name: knob.nearest(end) if moved == value else moved}


def _best_earlier(earlier: Sequence[Point], start: Values) -> list[Values]:
    """Return the values that earlier studies found best, if they beat those that this one starts from."""

    def mean_score(values: Values) -> float:
        return fmean([point.score for point in earlier if point.values == values] or [-math.inf])

    best = max((point.values for point in earlier), key=mean_score, default=start)
    return [best] if mean_score(best) > mean_score(start) else []


def next_values(
    knobs: Sequence[Knob], start: Values, trials: Sequence[FrozenTrial], earlier: Sequence[Sequence[Point]], seed: int
) -> Values:
    """Return the values for a study's next trial.

    The first has those in use, and the second the best that the `earlier` studies found. Then each knob is moved up
    and down, unless earlier studies have done that much. After that, a Gaussian process over all studies chooses.
    """
    known = pooled(earlier)
    opening = [start, *_best_earlier(known, start)]
    if len(known) <= 2 * len(knobs):
        opening += [values for values in _neighbours(knobs, start) if all(p.values != values for p in known)]
    tried = [{knob.name: trial.params.get(knob.name) for knob in knobs} for trial in trials]
    for values in opening:
        if values not in tried:
            return values
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        sampler = optuna.samplers.GPSampler(seed=seed + len(trials), n_startup_trials=2)
    points = pooled([points_of(trials, knobs), *earlier])
    proposed = as_study(points, knobs, sampler).ask(distributions(knobs)).params
    if proposed not in tried:
        return proposed
    # Training repeats exactly, so a second trial of the same values would teach nothing.
    return as_study([], knobs, optuna.samplers.RandomSampler(seed + len(trials))).ask(distributions(knobs)).params
