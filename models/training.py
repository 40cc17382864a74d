"""The one training loop."""

import json
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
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
    return np.array([orders[p][place] for p, place in zip(passes, places, strict=True)])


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
) -> None:
    """Call `step` so many times, write the loss curves to `out`, and leave the networks in eval mode.

    `networks` and `optimizers` are all the state that a checkpoint holds, so `step` may keep none of its own.
    `judge` gives the validation score for `run.watch`, a quarter of the way through. A resumed run reports it again.
    """
    state = nn.ModuleList(networks).train()
    groups = [(group, group["lr"]) for optimizer in optimizers for group in optimizer.param_groups]
    start, curves = checkpoints.restore(run.checkpoints, state, optimizers)
    if run.watch and VALIDATION in curves:
        run.watch(curves[VALIDATION][0][1])
    saved_at = time.monotonic()
    for index in range(start, steps):
        seed(run, index)
        for group, rate in groups:
            group["lr"] = rate * schedule((index + 0.5) / steps)
        losses = {name: loss.item() for name, loss in step(index).items()}
        for name, value in losses.items():
            if not math.isfinite(value):
                raise NotANumber(f"the {name} loss became {value} at step {index + 1}. Lower the learning rate.")
            if index % math.ceil(steps / CURVE_POINTS) == 0 or index == steps - 1:
                curves.setdefault(name, []).append((index + 1, value))
        if judge and run.watch and index == steps // 4:
            state.eval()
            with torch.no_grad():
                curves[VALIDATION] = [(index + 1, judge())]
            state.train()
            run.watch(curves[VALIDATION][0][1])
        if run.checkpoints and time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
            checkpoints.save(run.checkpoints, index + 1, curves, state, optimizers)
            saved_at = time.monotonic()
        run.progress(index + 1, steps)
    state.eval()
    seed(run, steps)
    (out / CURVES).write_text(json.dumps(curves))


@contextmanager
def joined_curves(out: Path, after: int) -> Iterator[None]:
    """Let the curves of a `fit` inside the block go on from those in `out`, which took so many steps."""
    curves = json.loads((out / CURVES).read_bytes())
    yield
    for name, points in json.loads((out / CURVES).read_bytes()).items():
        curves[name] = curves.get(name, []) + [(after + step, value) for step, value in points]
    (out / CURVES).write_text(json.dumps(curves))
