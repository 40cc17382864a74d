"""A recipe's MLflow run. It starts when the recipe's first stage begins to train, and gets its name when registered."""

import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Self

from tasks.core.errors import ServiceError
from tasks.core.workspace import Workspace
from tasks.evaluation.figures import draw_figures
from tasks.ledger.history import History
from tasks.settings.graph import PREPARE, node
from tasks.settings.models import Model
from tasks.settings.plan import params_of, planned
from tasks.training.scores import Trained, curves_of, stage_folders

if TYPE_CHECKING:
    from tasks.registry.live import LiveRun
    from tasks.registry.runs import Dataset, RunLog


class RecipeRun:
    """As a context, it ends the run with the block: as FAILED or KILLED if that raises."""

    def __init__(self, workspace: Workspace, model: Model, recipe: str, prefect_run: str) -> None:
        self._workspace = workspace
        self._model = model
        self._recipe = recipe
        self._tags = {"prefect_run": prefect_run}
        self._live: LiveRun | None = None
        self._trained: Trained | None = None

    @property
    def trained(self) -> Trained:
        """The recipe with its validation scores, which whoever trains it sets before the block ends."""
        assert self._trained
        return self._trained

    @trained.setter
    def trained(self, trained: Trained) -> None:
        self._trained = trained

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if self._live and error:
            self._live.end_with(error)
        elif self._live and self._trained:
            self._finish(self._live)
        elif self._live:
            self._live.end()

    def follow(self, stage: str) -> Callable[[str, int, float], None]:
        """Log the settings of a stage that begins to train, and return what takes the points of its curves."""
        self._started().write(lambda log: self._log_inputs(log, [stage]))
        return partial(self._started().point, stage)

    def _started(self) -> LiveRun:
        from tasks.registry.live import LiveRun

        if not self._live:
            general = params_of(self._workspace, self._model).general
            parameters = {"recipe": self._recipe, "preset": general.preset, "seed": general.seed}
            name = f"{self._model.name} {self._recipe}, not registered"
            self._live = LiveRun(self._workspace, self._model, name, self._tags, parameters)
        return self._live

    def _log_inputs(self, log: RunLog, stages: Sequence[str]) -> None:
        plans = planned(self._workspace, self._model)
        log.parameters({f"{stage}.{key}": value for stage in stages for key, value in plans[stage]["settings"].items()})
        log.data(self._data(), "training")

    def _data(self) -> Dataset:
        from tasks.registry.runs import dataset

        history = History.of(self._workspace)
        return dataset(self._model.name, history.data_version, history[self._model.name].data[-1].record.counts)

    def _finish(self, live: LiveRun) -> None:
        from tasks.registry.runs import PICTURES

        folders = stage_folders(self._workspace, self._model, self._recipe)
        for stage, folder in folders.items():
            live.curves(stage, curves_of(folder))

        def write(log: RunLog) -> None:
            self._log_inputs(log, [PREPARE, *folders])
            log.metrics("val", self.trained.metrics)
            with tempfile.TemporaryDirectory() as scratch:
                draw_figures(self._model.family, self.trained.rows, Path(scratch, "validation"))
                for stage, folder in folders.items():
                    for sheet in folder.glob("*.png"):
                        Path(scratch, PICTURES, stage).mkdir(parents=True, exist_ok=True)
                        shutil.copy(sheet, Path(scratch, PICTURES, stage))
                log.files(Path(scratch))

        live.end(last_words=write)

    def _whole(self) -> RunLog:
        """A recipe that came from the cache, or that MLflow could not follow, gets its run from its files now."""
        if not self._live or not self._live.log:
            self._live = None
            self._tags |= {"logged": "after training"}
            self._finish(self._started())
        log = self._started().log
        if not log:
            from tasks.registry.client import tracking_uri

            raise ServiceError(
                f"MLflow at {tracking_uri(self._workspace)} failed, so nothing is registered. "
                "The trained stages are kept: run this again once it answers."
            )
        return log

    def name_version(self, number: int, tags: Mapping[str, str], kinds: Sequence[str] | None) -> str:
        """Name the finished run after a version, and return its id. If MLflow fails, this raises ServiceError.

        The recipe that becomes the version has the `kinds` of picture that it knows, and logs its model.
        """
        from tasks.registry.client import failures_of

        log = self._whole()
        name = f"{self._model.name} {number} {self._recipe}"
        with failures_of(log.client.tracking_uri):
            log.tags({**tags, "version": str(number), "chosen": str(kinds is not None).lower()})
            if kinds is not None:
                self._log_model(log, number, kinds)
            log.rename(f"{name}, not chosen" if kinds is None else name)
        return log.id

    def _log_model(self, log: RunLog, number: int, kinds: Sequence[str]) -> None:
        from tasks.registry.logged_models import log_model
        from tasks.registry.pyfunc import save_pyfunc

        family = self._model.family
        with tempfile.TemporaryDirectory() as figures, tempfile.TemporaryDirectory() as scratch:
            pack = self._workspace.root / node(self._model.name, PREPARE).outputs["train"]
            family.draw_data(pack, Path(figures, "data"))
            log.files(Path(figures))
            save_pyfunc(family, self.trained.folder, kinds, Path(scratch, "model"))
            log_model(log.client, log.id, f"{self._model.name}-{number}", Path(scratch, "model"), {})
        log.metrics("val", self.trained.metrics, self._data())
