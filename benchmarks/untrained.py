"""The tower's classifier before any training, which stands in for the output of the `transfer` stage."""

from pathlib import Path

from models.run import Run
from models.saving import save_weights
from models.tower.networks import PaperNetwork
from models.training import seed


def untrained_classifier(out: Path) -> Path:
    out.mkdir(parents=True, exist_ok=True)
    seed(Run())
    save_weights(PaperNetwork(squeeze_excitation=True).classifier, out)
    return out
