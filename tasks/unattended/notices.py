"""What a person must hear of an unattended retrain."""

from collections.abc import Iterator

from tasks.retraining import Retrained
from tasks.unattended.schedule import Notice
from tasks.workspace import Workspace


def is_new_crash(workspace: Workspace, flow: str, cause: str) -> bool:
    """A fault that stops every look at the inbox is told once. A run that ends well has no cause."""
    last = workspace.state / f"{flow}.crash"
    before = last.read_text(encoding="utf-8") if last.exists() else ""
    last.write_text(cause, encoding="utf-8")
    return cause not in ("", before)


def retrain_notices(result: Retrained) -> Iterator[Notice]:
    """A gate report that was there before the run is no news."""
    for model in (model for model in result.models if model.gated):
        name = f"{model.family} {model.version}"
        if not model.passed:
            yield Notice(f"{name} failed its gates", " ".join(gate.reason for gate in model.gates if not gate.passed))
        elif model.state == "challenger":
            yield Notice(f"{name} waits for review", "It passed all its gates. Run `linewarden review`.")
    for failure in result.failures:
        yield Notice(f"The retrain of {failure.family} stopped", failure.error)
