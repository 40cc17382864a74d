"""The one training loop."""

import json
import math
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from . import checkpoints
from .folders import CURVES, VALIDATION
from .hardware import device
from .run import NotANumber, Run

Losses = Mapping[str, Tensor]
CHECKPOINT_SECONDS = 20.0
CURVE_POINTS = 100
VALIDATION_POINTS = 10
LEAST_VALIDATION_STEPS = 5
"""Between two validation scores."""


def seed(run: Run, step: int = -1) -> None:
    """Seed by step, so that a resumed run draws what an unbroken one would. Step -1 builds the networks."""
    if device().type == "cuda":
        torch.use_deterministic_algorithms(True, warn_only=True)
    value = int(np.random.SeedSequence([run.seed, step + 1]).generate_state(1)[0])
    torch.default_generator.manual_seed(value)
    if device().type == "cuda":
        torch.cuda.manual_seed(value)


def draw(run: Run, step: int, population: int, batch: int) -> np.ndarray:
    """Return the indices of this step's minibatch, from an endless series of shuffled passes over the population."""
    passes, places = np.divmod(np.arange(step * batch, (step + 1) * batch), population)
    orders = {p: np.random.default_rng([run.seed, p]).permutation(population) for p in set(passes.tolist())}
    return np.array([orders[p][place] for p, place in zip(passes.tolist(), places.tolist(), strict=True)])


def constant(fraction: float) -> float:
    return 1.0


def warm_then_cool(fraction: float) -> float:
    """A short warm-up, a plateau, and a straight fall to zero."""
    return min(fraction / 0.05, 1.0, (1 - fraction) / 0.6)


def descend(loss: Tensor, *optimizers: Optimizer, clip: float | None = None) -> None:
    """Take one optimizer step on this loss. No gradient is computed for parameters of other optimizers."""
    parameters = [p for optimizer in optimizers for group in optimizer.param_groups for p in group["params"]]
    for optimizer in optimizers:
        optimizer.zero_grad()
    torch.autograd.backward(loss, inputs=parameters)
    if clip is not None:
        nn.utils.clip_grad_norm_(parameters, clip, foreach=True)
    for optimizer in optimizers:
        optimizer.step()


def trainable(network: nn.Module) -> list[nn.Parameter]:
    """Return the network's parameters that are not frozen."""
    return [p for p in network.parameters() if p.requires_grad]


def _is_due(done: int, steps: int, points: int) -> bool:
    """Return whether a curve with about so many points has one here. Each has one at the end."""
    return done % math.ceil(steps / points) == 0 or done == steps


def _write_curves(out: Path, curves: checkpoints.Curves, first_step: int) -> None:
    """The curves of a stage's earlier parts stay."""
    earlier = json.loads((out / CURVES).read_bytes()) if first_step and (out / CURVES).exists() else {}
    joined = {name: [point for point in points if point[0] <= first_step] for name, points in earlier.items()}
    for name, points in curves.items():
        joined[name] = joined.get(name, []) + points
    (out / CURVES).write_text(json.dumps(joined))


def fit(
    run: Run,
    out: Path,
    *,
    steps: int,
    networks: Sequence[nn.Module],
    optimizers: Sequence[Optimizer],
    step: Callable[[int], Losses],
    schedule: Callable[[float], float] = warm_then_cool,
    judge: Callable[[], float] | None = None,
    metric: str = "",
) -> None:
    """Call `step` for the run's share of so many steps, write the curves to `out`, and leave the networks in eval mode.

    `networks` and `optimizers` are all the state that a checkpoint holds, so `step` may keep none of its own.
    `judge` gives the validation score that `metric` names. It is asked about ten times. In a tuning trial it is asked
    once, a quarter of the way through, for `run.watch`.
    """
    taken = math.ceil(run.share * steps)
    state = nn.ModuleList(networks).train()
    groups = [(group, group["lr"]) for optimizer in optimizers for group in optimizer.param_groups]
    start, curves = checkpoints.restore(run.checkpoints, state, optimizers)
    validation = VALIDATION if run.watch else f"{VALIDATION} {metric}".strip()
    validations = min(VALIDATION_POINTS, math.ceil(taken / LEAST_VALIDATION_STEPS))

    def report(name: str, place: int, value: float) -> None:
        run.record(name, place, value)
        if run.watch and name == validation:
            run.watch(value)

    for name, points in curves.items():
        for place, value in points:
            report(name, place, value)
    saved_at = time.monotonic()
    for done in range(start + 1, taken + 1):
        seed(run, done - 1)
        for group, rate in groups:
            group["lr"] = rate * schedule((done - 0.5) / taken)
        losses = {name: loss.item() for name, loss in step(done - 1).items()}
        for name, value in losses.items():
            if not math.isfinite(value):
                raise NotANumber(f"the {name} loss became {value} at step {done}. Lower the learning rate.")
        measured = losses if _is_due(done, taken, CURVE_POINTS) else {}
        if judge and (done == taken // 4 + 1 if run.watch else _is_due(done, taken, validations)):
            state.eval()
            with torch.no_grad():
                measured[validation] = judge()
            state.train()
        for name, value in measured.items():
            curves.setdefault(name, []).append((run.first_step + done, value))
            report(name, run.first_step + done, value)
        is_last = run.keeps_checkpoint and done == taken
        if run.checkpoints and (is_last or time.monotonic() - saved_at >= CHECKPOINT_SECONDS):
            checkpoints.save(run.checkpoints, done, curves, state, optimizers)
            saved_at = time.monotonic()
        run.progress(done * steps // taken, steps)
    state.eval()
    seed(run, taken)
    _write_curves(out, curves, run.first_step)


def spread(count: int, most: int) -> list[int]:
    """Return the indices of at most so many of `count` samples, evenly spaced."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()
