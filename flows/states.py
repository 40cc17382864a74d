"""The states in which our flow runs end, as `docs/tools.md` lists them. Each carries the run's result."""

from collections.abc import Callable
from typing import Any

from prefect.states import Completed, Failed, State

from tasks.core.errors import LinewardenError
from tasks.promotion.candidates import Retrained

GATES_FAILED = "GatesFailed"
REFUSED = "Refused"
STOPPED = "Stopped"


def unchanged(message: str, result: object = None) -> State[Any]:
    return Completed(name="Unchanged", message=message, data=result)


def of_retrain(result: Retrained) -> State[Any]:
    """Return the state of the worst outcome among the models."""
    if result.failures:
        return Failed(name=STOPPED, message=result.summary, data=result)
    if not all(model.passed for model in result.models):
        reasons = " ".join(gate.reason for model in result.models for gate in model.gates if not gate.passed)
        return Failed(name=GATES_FAILED, message=f"{result.summary} {reasons}", data=result)
    if any(model.new or model.gated for model in result.models):
        return Completed(message=result.summary, data=result)
    return unchanged(result.summary, result)


def unless_stopped(work: Callable[[], State[Any]]) -> State[Any]:
    """Return the state that `work` gives. A failure that a user can mend is a state too, and only a bug raises."""
    try:
        return work()
    except (LinewardenError, OSError) as error:
        return Failed(name=STOPPED, message=str(error), data=[error])


def result_of(state: State[Any]) -> Any:
    """Return the result in a finished run's state, or raise what stopped the run."""
    result = state.result(raise_on_failure=state.name not in (GATES_FAILED, REFUSED, STOPPED))
    if isinstance(result, list):
        raise result[0]
    return result


def is_crash(state: State[Any]) -> bool:
    """Return whether a run ended in a way that no notice of its own tells of."""
    return not state.is_completed() and state.name not in (GATES_FAILED, REFUSED, STOPPED)
