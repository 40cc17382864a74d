"""The state of an unfinished stage, in one safetensors file that is written aside and renamed."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import save as serialise
from torch import Tensor, nn
from torch.optim import Optimizer

Curves = dict[str, list[tuple[int, float]]]
NAME = "checkpoint.safetensors"


def save(folder: Path, step: int, curves: Curves, networks: nn.Module, optimizers: Sequence[Optimizer]) -> None:
    tensors = {f"networks/{name}": tensor for name, tensor in networks.state_dict().items()}
    for number, optimizer in enumerate(optimizers):
        for parameter, moments in optimizer.state_dict()["state"].items():
            tensors |= {f"{number}/{parameter}/{name}": tensor for name, tensor in moments.items()}
    folder.mkdir(parents=True, exist_ok=True)
    aside = folder / "unfinished"
    with aside.open("wb") as file:
        plain = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
        file.write(serialise(plain, {"progress": json.dumps([step, curves])}))
        file.flush()
        os.fsync(file.fileno())
    aside.replace(folder / NAME)


def restore(folder: Path | None, networks: nn.Module, optimizers: Sequence[Optimizer]) -> tuple[int, Curves]:
    """Load the checkpoint, if there is one. Returns the steps done and their curves."""
    if folder is None or not (folder / NAME).exists():
        return 0, {}
    parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
    with safe_open(folder / NAME, "pt") as file:
        step, curves = json.loads(file.metadata()["progress"])
        for key in file.keys():  # noqa: SIM118 (not a dict)
            owner, name = key.rsplit("/", 1)
            parts[owner][name] = file.get_tensor(key)
    networks.load_state_dict(parts["networks"])
    for number, optimizer in enumerate(optimizers):
        for index, parameter in enumerate(p for group in optimizer.param_groups for p in group["params"]):
            for name, saved in parts[f"{number}/{index}"].items():
                # Fused optimisers need each moment laid out in memory as its parameter is.
                shaped = saved.shape == parameter.shape and name != "step"
                moment = parameter.detach().clone().copy_(saved) if shaped else saved.to(parameter.device)
                optimizer.state[parameter][name] = moment
    return step, curves
