import json
import math
import socket

import optuna
import pytest

from models import training
from tasks.domain.recipes import Knob
from tasks.training.tuning.search import Point, distributions, next_values, points_of, pooled
from tasks.training.tuning.study import choose
from tests.drawing import patches
from tests.sites import ENGINEER, THIRD

RATE = Knob("modern", "rate", (1e-4, 1.0))


def searched(score, count, start, earlier=(), knobs=(RATE,)):
    trials = []
    for number in range(count):
        values = dict(next_values(knobs, start, trials, earlier, seed=0))
        trials.append(optuna.create_trial(params=values, distributions=distributions(knobs), value=score(values)))
        trials[-1].number = number
    return trials


def hill(values):
    """Synthetic: its top is at 0.03."""
    return -(math.log10(values["modern.rate"] / 0.03) ** 2)


def test_studies_of_three_trials_add_up_although_each_has_other_scores():
    start, earlier = {"modern.rate": 2e-4}, []
    for week in range(4):
        trials = searched(lambda values, week=week: hill(values) + 10 * (week % 2), 3, start, earlier)
        start = max(trials, key=lambda trial: trial.value).params
        earlier.insert(0, points_of(trials, [RATE]))
    assert start["modern.rate"] == pytest.approx(0.03, rel=0.25)
    assert all(point.score - 10 == pytest.approx(hill(point.values)) for point in pooled(earlier))


def test_a_warm_study_tries_the_values_in_use_and_then_the_best_that_it_knows():
    earlier = [[Point({"modern.rate": rate}, score) for rate, score in ((0.5, 1), (0.01, 3), (0.1, 2))]]
    trials = searched(hill, 2, {"modern.rate": 0.5}, earlier)
    assert [trial.params["modern.rate"] for trial in trials] == [0.5, 0.01]


def test_a_cold_study_moves_the_last_stage_first_so_that_trials_share_a_gan():
    knobs = Knob("gan", "alpha", choices=(5.0, 10.0, 20.0)), Knob("encoder", "lambda", (0.001, 1.0))
    trials = searched(lambda _: 0.0, 5, {"gan.alpha": 10.0, "encoder.lambda": 0.01}, knobs=knobs)
    assert [trial.params["gan.alpha"] for trial in trials] == [10, 10, 10, 20, 5]


@pytest.mark.parametrize(("errors", "winner"), [([0, 0.1, 0.1], 2), ([0, 0.1, 0.5], 1), ([0, 0.5, 0.5], 0)])
def test_a_trial_wins_only_by_more_than_its_error(errors, winner):
    trials = [optuna.create_trial(value=score, user_attrs={"rank": [score, 0]}) for score in (0.5, 0.7, 0.8)]
    assert choose(trials, lambda trial, _: errors[trials.index(trial)]) is trials[winner]


def test_tune_searches_a_users_space_and_the_retrain_uses_its_winner(prefect, ingested, tmp_path):
    with (ingested.root / "params.yaml").open("a") as params:
        params.write("tiny: {modern: {rate: {low: 1e-6, high: 1e-2}, steps: {choices: [50, 60]}}}\n")
    (study,) = ingested("tune", "--trials", 4, actor=THIRD)["studies"]
    assert all(1e-6 <= trial["values"]["modern.rate"] <= 1e-2 for trial in study["trials"])
    assert {trial["values"]["modern.steps"] for trial in study["trials"]} == {50, 60}
    assert (ingested.history["tiny"].versions, ingested.git("status", "--porcelain")) == ({}, "")

    assert "trial" not in ingested.run("retrain", "--trials", 2).text.partition("tiny: modern took")[0]
    lineage = ingested("lineage", "tiny", 1)
    trained = {f"modern.{key}": value for key, value in lineage["stages"][-1]["settings"].items()}
    assert study["trials"][study["winner"] - 1]["values"].items() <= trained.items()
    assert lineage["authors"] == [ENGINEER, THIRD]
    client = ingested.mlflow()
    (won,) = client.search_runs([client.get_experiment_by_name("tiny").experiment_id], "tags.winner = 'true'")
    assert won.info.run_name == f"tiny modern trial {study['winner']}, winner"
    assert client.get_metric_history(won.info.run_id, "modern/loss")[-1].step == trained["modern.steps"] / 5
    plots = {file.path for file in client.list_artifacts(won.data.tags["mlflow.parentRunId"])}
    assert plots >= {"history.png", "importance.png"}

    ingested("ingest", "tiny", patches(tmp_path / "more", 2, seed=1), "--split", "train")
    (warm,) = ingested("tune", "--trials", 1)["studies"]
    assert (warm["earlier_trials"], warm["study"] != study["study"]) == (4, True)
    assert warm["trials"][0]["values"] == study["trials"][study["winner"] - 1]["values"]


@pytest.mark.parametrize(("wrong_above", "winner", "in_full"), [(0.7, 1, [1, 0]), (9, 2, [1, 1])])
def test_a_short_trials_winner_must_win_in_full_too(prefect, ingested, monkeypatch, wrong_above, winner, in_full):
    steps, descend = [], training.descend
    monkeypatch.setattr(training, "descend", lambda *arguments: (steps.append(1), descend(*arguments)))
    settings = f"tiny.modern={{wrong_in_trials_below: 0.7, wrong_in_full_above: {wrong_above}}}"
    ingested("retrain", "--trials", 2, "--set", settings)
    lineage = ingested("lineage", "tiny", 1)
    trials = lineage["tuning"]["trials"]
    assert ([trial["score"] for trial in trials], [trial["full_score"] for trial in trials]) == ([0, 1], in_full)
    assert (lineage["tuning"]["winner"], lineage["validation"]["modern"]["accuracy"]) == (winner, 1)
    assert len(steps) == 2 * 12 + 2 * 60
    assert ingested("audit", "reproduce", "tiny", 1, "--retrain")["same_weights"]


def test_values_that_lost_in_full_are_not_the_next_studys_first_hope():
    trials = searched(lambda values: values["modern.rate"], 3, {"modern.rate": 0.01})
    earlier = points_of(trials, [RATE], {"0": {"rank": [0.9, 0]}, "1": {"rank": [0.8, 0]}})
    assert next_values([RATE], trials[0].params, trials[:1], [earlier], seed=0) != trials[1].params


def test_trials_that_mlflow_missed_are_logged_later(prefect, ingested, monkeypatch):
    with socket.socket() as closed, monkeypatch.context() as patch:
        closed.bind(("127.0.0.1", 0))
        patch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{closed.getsockname()[1]}")
        patch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        done = ingested.run("tune", "--trials", 2)
    assert (done.status, "MLflow lacks the result" in done.text) == (0, True)
    ingested("tune", "--trials", 2)
    client = ingested.mlflow()
    runs = client.search_runs([client.get_experiment_by_name("tiny").experiment_id])
    assert [run.info.status for run in runs] == ["FINISHED"] * 3


def test_a_study_in_which_every_trial_diverges_says_so(prefect, ingested):
    space = json.dumps({"low": 1e38, "high": 2e38})
    options = "--set", f"tiny.modern.rate={space}", "--set", "trial_share=1"
    assert "Every trial of tiny modern diverged" in ingested.refused(2, "tune", "--trials", 1, *options)


@pytest.mark.parametrize(
    ("setting", "says"),
    [
        ("tiny.modern.rate={low: 1}", "either `low` and `high`, or `choices`"),
        ("tiny.modern.rate={low: 2, high: 1}", "`low` should be below `high`"),
        ("tiny.modern.rate={low: 0, high: 1, log: true}", "above 0 on a log scale"),
        ("tiny.modern.rate={low: -1, high: 1}", "at least 0"),
        ("tiny.modern.rate={lo: 1, high: 2}", "Did you mean 'low'"),
        ("tiny.modern.rate={choices: [a]}", "tiny.modern.rate: choices"),
        ("tiny.modern.steps={low: 1.5, high: 9}", "valid integer"),
        ("tiny.modern.contrary={choices: [0, 1]}", "only the numbers"),
        ("trial_share=2", "less than or equal to 1"),
        ("tiny.modern.rate=1", "nothing to tune"),
    ],
)
def test_a_wrong_space_is_refused(ingested, setting, says):
    assert says in ingested.run("tune", "--trials", 2, "--set", setting).value["error"]
