"""The steps of a retrain as Prefect tasks. DVC is the only cache, so Prefect's is off."""

from collections.abc import Callable
from typing import Any, cast

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.states import State

from tasks.core.errors import ServiceError
from tasks.datasets import readiness
from tasks.promotion import candidates
from tasks.training import preparation, registration, scores, stages
from tasks.training.tuning import study

RETRY_SECONDS = [2.0, 10.0]


def _is_passing_fault(_task: Any, _run: Any, state: State[Any]) -> bool:
    """A server or a download may come back. Bad data and bad settings will not mend themselves."""
    return isinstance(state.data, ServiceError)


def step[**Parameters, Result](function: Callable[Parameters, Result], title: str) -> Callable[Parameters, Result]:
    wrap = task(
        task_run_name=title,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_SECONDS),
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=_is_passing_fault,
    )
    return cast(Callable[Parameters, Result], wrap(function))


begin = step(preparation.begin, "commit settings")
version_data = step(readiness.version_data, "version {model.name} data")
check_data = step(readiness.check_data, "validate {model.name} data")
update_plan = step(stages.update_plan, "plan")
update_stage = step(stages.update_stage, "{stage}@{model.name}")
tune = step(study.tune, "tune {model.name} {recipe}")
validate_recipe = step(scores.validate_recipe, "score {model.name} {recipe}")
register = step(registration.register, "register {model.name}")
gate_if_due = step(candidates.gate_if_due, "gate {model.name} {number}")
