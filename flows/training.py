"""One model's way through tuning and training, as the flows `retrain` and `tune` take it."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from prefect import flow, tags
from prefect.client.orchestration import get_client
from prefect.runtime import flow_run
from prefect.states import State

from flows import states, steps
from flows.artifacts import Progress, key
from tasks.core.jobs import Runner
from tasks.core.progress import say
from tasks.core.workspace import Workspace
from tasks.ledger.records import SuiteRun
from tasks.registry import runs
from tasks.settings.models import Model, model_named
from tasks.settings.plan import params_of, recipe_stages, tuned_stages
from tasks.training.recipe_runs import RecipeRun
from tasks.training.stages import StageRun, is_applied_experiment


def model_subflow(flow_name: str, model_name: str, work: Callable[[Model], State[Any]]) -> Any:
    """Run `work` as a subflow that is named and tagged after the model, and return its result."""

    @flow(name=flow_name, flow_run_name="{model}", persist_result=False)
    def subflow(model: str) -> State[Any]:
        return states.unless_stopped(lambda: work(model_named(model)))

    with tags(model_name):
        return states.result_of(subflow(model_name, return_state=True))


def rename_run(name: str) -> None:
    """Give the current flow run another name."""
    with get_client(sync_client=True) as client:
        client.update_flow_run(UUID(flow_run.id), name=name)


class Training:
    """Runs a model's steps as Prefect tasks, and shows how far they have come."""

    def __init__(self, workspace: Workspace, model: Model, runner: Runner, *, only_tuning: bool = False) -> None:
        self._workspace = workspace
        self._model = model
        self._runner = runner
        self._params = params_of(workspace, model)
        self.recipes = self._params.recipes(model)
        self.stages: dict[str, StageRun] = {}
        if only_tuning:
            self.recipes = [recipe for recipe in self.recipes if self._params.trials(model, recipe)]
        needed = self._untuned if only_tuning else lambda recipe: [one.name for one in recipe_stages(model, recipe)]
        stages = {stage for recipe in self.recipes for stage in needed(recipe)}
        # Beside the stages: the data, each recipe's tuning, and the registration.
        self.progress = Progress(key("progress", model.name), 1 + len(stages) + len(self.recipes) + (not only_tuning))

    def _tuned(self, recipe: str) -> list[str]:
        return [stage.name for stage in tuned_stages(self._model, recipe, self._params)]

    def _untuned(self, recipe: str) -> list[str]:
        return [stage.name for stage in recipe_stages(self._model, recipe) if stage.name not in self._tuned(recipe)]

    def _update(self, stages: list[str], run: RecipeRun) -> None:
        for stage in (stage for stage in stages if stage not in self.stages):
            with self.progress.step(stage):
                self.stages[stage] = steps.update_stage(self._workspace, self._model, stage, run)

    def _tune(self, recipe: str) -> None:
        bars = self._params.trials(self._model, recipe) * len(self._tuned(recipe))
        with self.progress.step(f"tuning {recipe}", bars + 1):
            steps.tune(self._workspace, self._model, recipe, self._runner)
            steps.update_plan(self._workspace)

    def ready_data(self) -> SuiteRun:
        """Version the data and validate it."""
        with self.progress.step("validating the data"):
            # In a team, the run that was killed may have been another clone's.
            runs.close_abandoned(self._workspace, self._model)
            steps.version_data(self._workspace, self._model, self._params.general.seed)
            suite_run = steps.check_data(self._workspace, self._model)
            steps.update_plan(self._workspace)
        return suite_run

    def tune(self, recipe: str) -> None:
        """Train the stages that all of a recipe's trials share, and then run its study."""
        with RecipeRun(self._workspace, self._model, recipe, str(flow_run.id)) as run:
            self._update(self._untuned(recipe), run)
        self._tune(recipe)

    def train(self, recipe: str) -> RecipeRun:
        """Tune a recipe, train it with the winning values, and score it on validation data."""
        with RecipeRun(self._workspace, self._model, recipe, str(flow_run.id)) as run:
            self._update(self._untuned(recipe), run)
            if is_applied_experiment(self._workspace, self._model, recipe):
                with self.progress.step(f"tuning {recipe}"):
                    say(f"{self._model.name} {recipe}: DVC's experiment stands as it was trained, and is not tuned.")
            else:
                self._tune(recipe)
            self._update(self._tuned(recipe), run)
            run.trained = steps.validate_recipe(self._workspace, self._model, recipe)
        return run
