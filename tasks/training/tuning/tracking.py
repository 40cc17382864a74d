"""Shows a study in MLflow: one run, with its trials as children."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import optuna
from optuna.trial import FrozenTrial

from tasks.core.errors import ServiceError
from tasks.core.progress import warn
from tasks.core.workspace import Workspace
from tasks.settings.models import Model
from tasks.training.scores import curves_of
from tasks.training.tuning.search import FINISHED, result_in_full
from tasks.training.tuning.trial import Recorder

if TYPE_CHECKING:
    from tasks.registry.client import MlflowClient
    from tasks.registry.live import LiveRun
    from tasks.registry.runs import RunLog

RUN = "mlflow_run"
"""The attribute of a study or a trial that has its run's id."""


class Tracking:
    """What a tuner tells of its work. This base class keeps none of it."""

    @contextmanager
    def study(self, study: optuna.Study) -> Iterator[None]:
        """Enclose the trials that are added to a study."""
        yield

    @contextmanager
    def trial(self, study: optuna.Study, trial: optuna.Trial, number: int) -> Iterator[None]:
        """Enclose a trial."""
        yield

    def recorder(self, trial: optuna.Trial) -> Recorder | None:
        """Return what takes the points of a running trial's curves."""
        return None

    def end_trial(self, trial: optuna.Trial, stages: Mapping[str, Path]) -> None:
        """Take a trial whose attributes have its result, with the folders of the stages that it finished."""

    @contextmanager
    def in_full(self, study: optuna.Study, trial: FrozenTrial, number: int) -> Iterator[Recorder | None]:
        """Enclose the training of a trial's values in full, and yield what takes the points of its curves."""
        yield None

    def conclude(self, study: optuna.Study, winner: int) -> None:
        """Take a study whose attributes have its plots, with the number of its winning trial."""


def _status(trial: optuna.Trial | FrozenTrial) -> str:
    return "FAILED" if trial.user_attrs.get("stop") == "diverged" else "FINISHED"


class MlflowTracking(Tracking):
    """If MLflow fails, tuning goes on. The next `conclude` writes the runs that it missed."""

    def __init__(self, workspace: Workspace, model: Model, recipe: str) -> None:
        self._workspace = workspace
        self._model = model
        self._name = f"{model.name} {recipe}"
        self._live: dict[int, LiveRun] = {}

    def _study_run(self, client: MlflowClient, study: optuna.Study) -> RunLog:
        from tasks.registry.copying import required_run
        from tasks.registry.runs import RunLog, start_run

        if RUN not in study.user_attrs:
            tags = {"study": study.study_name}
            study.set_user_attr(RUN, start_run(client, self._workspace, self._model, f"{self._name} tuning", tags).id)
        return RunLog(
            client, required_run(client, self._workspace, self._model.name, study.user_attrs[RUN]).info.run_id
        )

    def _set_status(self, study: optuna.Study, status: str) -> None:
        from tasks.registry.client import connect

        try:
            with connect(self._workspace) as client:
                run_id = self._study_run(client, study).id
                client.update_run(run_id, status) if status == "RUNNING" else client.set_terminated(run_id, status)
        except ServiceError as error:
            warn(f"MLflow cannot follow the tuning of {self._name}. {error}")

    @contextmanager
    def study(self, study: optuna.Study) -> Iterator[None]:
        self._set_status(study, "RUNNING")
        status = "KILLED"
        try:
            yield
            status = "FINISHED"
        except Exception:
            status = "FAILED"
            raise
        finally:
            self._set_status(study, status)

    @contextmanager
    def trial(self, study: optuna.Study, trial: optuna.Trial, number: int) -> Iterator[None]:
        from tasks.registry.live import LiveRun

        if RUN not in study.user_attrs:
            yield
            return
        name = f"{self._name} trial {number}"
        live = LiveRun(self._workspace, self._model, name, {}, trial.params, study.user_attrs[RUN])
        self._live[trial.number] = live
        with live.ending_on_error():
            yield

    def recorder(self, trial: optuna.Trial) -> Recorder | None:
        return self._live[trial.number].point if trial.number in self._live else None

    def end_trial(self, trial: optuna.Trial, stages: Mapping[str, Path]) -> None:
        live = self._live.pop(trial.number, None)
        if not live:
            return
        for stage, folder in stages.items():
            live.curves(stage, curves_of(folder))
        live.end(_status(trial), lambda log: log.metrics("val", trial.user_attrs.get("metrics", {})))
        if live.log:
            trial.set_user_attr(RUN, live.log.id)

    @contextmanager
    def in_full(self, study: optuna.Study, trial: FrozenTrial, number: int) -> Iterator[Recorder | None]:
        from tasks.registry.live import LiveRun

        name = f"{self._name} trial {number}, in full"
        live = LiveRun(self._workspace, self._model, name, {}, trial.params, study.user_attrs.get(RUN))
        with live.ending_on_error():
            yield live.point
        metrics = result_in_full(study.user_attrs, trial)["metrics"]
        live.end("FINISHED" if metrics else "FAILED", lambda log: log.metrics("val", metrics))

    def _trial_run(self, client: MlflowClient, study: optuna.Study, trial: FrozenTrial) -> RunLog:
        from tasks.registry.copying import required_run
        from tasks.registry.runs import RunLog, start_run

        # A finished trial's own attributes cannot be changed.
        key = f"{RUN} {trial.number}"
        run_id = trial.user_attrs.get(RUN) or study.user_attrs.get(key)
        if run_id:
            return RunLog(client, required_run(client, self._workspace, self._model.name, run_id).info.run_id)
        assert trial.datetime_start and trial.datetime_complete
        start, end = (int(time.timestamp() * 1000) for time in (trial.datetime_start, trial.datetime_complete))
        log = start_run(client, self._workspace, self._model, self._name, {}, study.user_attrs[RUN], start)
        log.parameters(trial.params)
        log.metrics("val", trial.user_attrs.get("metrics", {}))
        client.set_terminated(log.id, _status(trial), end)
        study.set_user_attr(key, log.id)
        return log

    def _write_conclusion(self, client: MlflowClient, study: optuna.Study, winner: int) -> None:
        is_new = RUN not in study.user_attrs
        parent = self._study_run(client, study)
        for number, trial in enumerate(study.get_trials(states=FINISHED), 1):
            log = self._trial_run(client, study, trial)
            outcome = "winner" if number == winner else trial.user_attrs.get("stop", "")
            log.rename(f"{self._name} trial {number}" + (f", {outcome}" if outcome else ""))
            log.tags({"state": trial.state.name, "winner": str(number == winner).lower()})
            if number == winner:
                parent.metrics("val", trial.user_attrs["metrics"])
                parent.tags({f"winner.{name}": str(value) for name, value in {"trial": number, **trial.params}.items()})
        with tempfile.TemporaryDirectory() as scratch:
            for name, stored in study.user_attrs["plots"].items():
                Path(scratch, f"{name}.png").write_bytes(self._workspace.store.get(stored))
            parent.files(Path(scratch))
        if is_new:
            client.set_terminated(parent.id)

    def conclude(self, study: optuna.Study, winner: int) -> None:
        from tasks.registry.client import connect

        count = len(study.get_trials(states=FINISHED))
        if study.user_attrs.get("logged") == count:
            return
        try:
            with connect(self._workspace) as client:
                self._write_conclusion(client, study, winner)
            study.set_user_attr("logged", count)
        except ServiceError as error:
            warn(f"MLflow lacks the result of tuning {self._name} until the next `linewarden tune`. {error}")
