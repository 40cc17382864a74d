"""The tower's `modern` recipe against what the PyTorch tutorials would write. Run `accuracy.py tower-tilt` first."""

import time
from itertools import islice

import torch
from harness import options, save, train
from PIL import Image
from torch.utils.data import DataLoader, RandomSampler
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from models.tower import config, modern
from models.tower.networks import ModernNetwork
from tasks.families import family_named
from tasks.prediction import predict
from tasks.promotion.history import History
from tasks.scoring import load_predictor
from tasks.workspace import Workspace

arguments = options(__doc__).parse_args()
site, photos = Workspace.open(arguments.work / "tower-tilt"), arguments.data / "tower-tilt"
settings, tower = config.Modern(steps=config.Modern().steps // 10), family_named("tower")
to_tensor = v2.Compose([v2.Resize((96, 96)), v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])


def our_training():
    packs = {split: site.root / f"stages/tower/{split}.pack" for split in ("train", "val")}
    train(modern.modern, settings, arguments.work / "baselines", **packs)


def tutorial_training():
    vary = [v2.RandomHorizontalFlip(), v2.RandomAffine(1.5, (0.08, 0.08), (0.95, 1.3)), v2.ColorJitter(0.4, 0.4, 0.4)]
    crops = ImageFolder(photos / "train", v2.Compose([*vary, to_tensor]))
    loader = DataLoader(crops, settings.batch, sampler=RandomSampler(crops, num_samples=10**5))
    network = ModernNetwork(settings.backbone, settings.stages, pretrained=True)
    optimizer = torch.optim.AdamW(network.parameters(), settings.rate)
    for batch, labels in islice(loader, settings.steps):
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(network(batch), labels.float()).backward()
        optimizer.step()


def our_prediction():
    predict(site, tower, photos / "test", arguments.work / "baselines")


@torch.no_grad()
def tutorial_prediction():
    model = load_predictor(tower, site.store.model(History.of(site)["tower"].version(None).model.model_sha256))
    return [model.probe(to_tensor(Image.open(file))[None]).sigmoid() for file in (photos / "test").rglob("*.jpg")]


seconds = {}
# The first run only warms up, and is overwritten.
for work in (our_prediction, our_training, tutorial_training, our_prediction, tutorial_prediction):
    start = time.perf_counter()
    work()
    seconds[work.__name__] = round(time.perf_counter() - start, 2)
save(arguments.results, "baselines", {"steps": settings.steps, "seconds": seconds})
