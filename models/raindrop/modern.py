"""The `modern` recipe: a residual U-Net, trained on real, rendered and dry squares for the least error."""

from pathlib import Path

from torch import Tensor

from ..familiarity import learn_familiarity
from ..hardware import mixed_precision, place
from ..muon import muon_and_adam
from ..packs import Pack
from ..run import Inputs, Run
from ..training import Losses, descend, fit, seed
from .batches import pairs
from .config import Modern
from .predictor import RaindropPredictor, RaindropSpec

NOISE_FLOOR = 1e-4


def root_error(cleaned: Tensor, clean: Tensor) -> Tensor:
    """Each square's root mean square error, so that a few very wet ones do not drown the rest."""
    return ((cleaned - clean).square().mean((1, 2, 3)) + NOISE_FLOOR).sqrt().mean()


def modern(config: Modern, inputs: Inputs, out: Path, run: Run) -> None:
    familiarity = learn_familiarity(config, inputs, ["rainy", "clean"], run)
    seed(run)
    pack = Pack(inputs["train"])
    model = place(RaindropPredictor(RaindropSpec(recipe="modern", width=config.width)))
    optimizers = muon_and_adam(model.parameters(), config.rate, weight_decay=0.1)

    def step(index: int) -> Losses:
        rainy, clean = pairs(pack, config, run, index)
        with mixed_precision():
            cleaned = model.network(rainy)
        loss = root_error(cleaned, clean)
        descend(loss, *optimizers, clip=0.1)
        return {"error": loss}

    fit(
        run,
        out,
        steps=config.steps,
        networks=[model],
        optimizers=optimizers,
        step=step,
        judge=lambda: model.rgb_psnr(Pack(inputs["val"])),
        metric="rgb psnr",
    )
    model.calibrate(pack, Pack(inputs["val"]))
    model.familiarity = familiarity
    model.save(out)
