"""The baselines of `training.py`: our networks and losses in the loops of the PyTorch and torchvision tutorials.

They run in fp32, with stock optimisers and a DataLoader that decodes and varies files one by one.
Each function yields after every step.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader, Dataset, RandomSampler
from torchvision import tv_tensors
from torchvision.io import decode_image
from torchvision.transforms import v2

from models.insulator.batches import Truth
from models.insulator.centres import CentreDetector
from models.insulator.rcnn import RCNN, fit_anchors
from models.insulator.spec import InsulatorSpec
from models.pretrained import backbone
from models.raindrop import paper as attentive
from models.raindrop.attentive import Discriminator, Generator
from models.raindrop.modern import root_error
from models.raindrop.unet import UNet
from models.tower.anogan import BETAS, gradient_penalty, noise
from models.tower.networks import Adversaries, Extractor, ModernNetwork, PaperNetwork

TO_FLOAT = v2.ToDtype(torch.float32, scale=True)


class Files(Dataset):
    def __init__(self, samples, read):
        self.samples, self.read = samples, read

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        return self.read(self.samples[index])


def loader(samples, read, batch, workers, **options):
    sampler = RandomSampler(samples, num_samples=10**6)
    return DataLoader(Files(samples, read), batch, sampler=sampler, num_workers=workers, **options)


def pictures(sample, folder):
    return [tv_tensors.Image(decode_image(folder / name, "RGB")) for name in sample.files.values()]


def descend(loss, optimizer):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def crops(samples, folder, side, batch, workers):
    vary = v2.Compose(
        [
            v2.Resize((side, side)),
            v2.RandomHorizontalFlip(),
            v2.RandomAffine(1.5, (0.08, 0.08), (0.95, 1.3), interpolation=v2.InterpolationMode.BILINEAR),
            v2.ColorJitter(0.4, 0.4, 0.4),
            TO_FLOAT,
        ]
    )
    return loader(samples, lambda s: (vary(pictures(s, folder)[0]), float(s.label != "normal")), batch, workers)


def normal_crops(samples, folder, batch, workers):
    return (x * 2 - 1 for x, _ in crops([s for s in samples if s.label == "normal"], folder, 28, batch, workers))


def tower_gan(config, samples, folder, workers):
    gan, reals = Adversaries(), normal_crops(samples, folder, config.batch, workers)
    for_critic, for_generator = (
        torch.optim.Adam(part.parameters(), config.rate, BETAS) for part in (gan.critic, gan.generator)
    )
    while True:
        for _ in range(config.critic_steps):
            real, fake = next(reals), gan.generator(noise(config.batch)).detach()
            distance = gan.critic(real).mean() - gan.critic(fake).mean()
            descend(config.alpha * gradient_penalty(gan.critic, real, fake) - distance, for_critic)
        yield descend(-gan.critic(gan.generator(noise(config.batch))).mean(), for_generator)


def tower_encoder(config, samples, folder, workers):
    extractor = Extractor()
    extractor.gan.eval().requires_grad_(False)
    optimizer = torch.optim.Adam(extractor.encoder.parameters(), config.rate, BETAS)
    for real in normal_crops(samples, folder, config.batch, workers):
        yield descend(extractor.anomaly(real, config.lambda_).mean(), optimizer)


def classify(network, learner, config, batches):
    optimizer = torch.optim.AdamW(learner.parameters(), config.rate)
    for batch, labels in batches:
        yield descend(F.binary_cross_entropy_with_logits(network(batch), labels.float()), optimizer)


def tower_finetune(config, samples, folder, workers):
    network = PaperNetwork(squeeze_excitation=True)
    network.extractor.eval()
    return classify(network, network.classifier, config, crops(samples, folder, 28, config.batch, workers))


def tower_modern(config, samples, folder, workers):
    network = ModernNetwork(config.backbone, config.stages, pretrained=True)
    return classify(network, network, config, crops(samples, folder, 96, config.batch, workers))


def squares(config, samples, folder, workers):
    vary = v2.Compose([v2.RandomCrop(config.crop), v2.RandomHorizontalFlip(), v2.ColorJitter(0.2, 0.2, 0.2), TO_FLOAT])

    def read(sample):
        both = pictures(sample, folder)
        size = np.min([picture.shape[1:] for picture in both], 0).tolist()
        return vary(*(v2.functional.crop(picture, 0, 0, *size) for picture in both))

    return loader(samples, read, config.batch, workers)


def raindrop_modern(config, samples, folder, workers):
    network = UNet(config.width)
    optimizer = torch.optim.AdamW(network.parameters(), config.rate / 4)
    for rainy, clean in squares(config, samples, folder, workers):
        yield descend(root_error(network(rainy), clean), optimizer)


def raindrop_paper(config, samples, folder, workers):
    generator, judge, few = Generator(config.width), Discriminator(config.width), slice(config.critiqued)
    features = backbone(config.perceptual, pretrained=True, features_only=True, out_indices=(1,))
    features.eval().requires_grad_(False)
    for_generator, for_judge = (torch.optim.Adam(part.parameters(), config.rate) for part in (generator, judge))
    for rainy, clean in squares(config, samples, folder, workers):
        made, mask = generator.generate(rainy), attentive.drop_mask(rainy, clean, config.mask_threshold)
        cleaned = made.scales[-1][few]
        loss = attentive.ADVERSARIAL_WEIGHT * F.logsigmoid(-judge(cleaned)[0]).mean()
        loss += attentive.attention_loss(made.maps, mask, config.theta) + attentive.multiscale_loss(made.scales, clean)
        descend(loss + attentive.perceptual_loss(features, cleaned, clean[few]), for_generator)
        last = made.maps[-1][few].detach()
        yield descend(attentive.discriminator_loss(judge, clean[few], cleaned.detach(), last, config.gamma), for_judge)


def detect(network, optimizer, classes, config, samples, folder, workers):
    """On the canvas that ours uses for photos of 4:3."""
    vary = v2.Compose(
        [
            v2.RandomResize(240, 430),
            v2.RandomCrop((288, 384), pad_if_needed=True),
            v2.RandomHorizontalFlip(),
            v2.ColorJitter(0.3, 0.3, 0.3),
            v2.SanitizeBoundingBoxes(),
            TO_FLOAT,
        ]
    )

    def read(sample):
        (picture,), corners = pictures(sample, folder), [box.corners for box in sample.boxes]
        boxes = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=picture.shape[1:], dtype=torch.float32)
        return vary(picture, {"boxes": boxes, "labels": torch.tensor([classes.index(b.label) for b in sample.boxes])})

    for batch in loader(samples, read, config.batch, workers, collate_fn=list):
        truths = [Truth(target["boxes"].as_subclass(torch.Tensor), target["labels"]) for _, target in batch]
        losses = network.losses(torch.stack([picture for picture, _ in batch]), truths)
        yield descend(sum(losses.values()), optimizer)


def classes_of(samples):
    return sorted({box.label for sample in samples for box in sample.boxes})


def insulator_modern(config, samples, folder, workers):
    spec = InsulatorSpec(recipe="modern", classes=classes_of(samples), backbone=config.backbone, width=config.width)
    network = CentreDetector(spec, pretrained=True).train()
    optimizer = torch.optim.AdamW([p for p in network.parameters() if p.requires_grad], config.rate / 10)
    return detect(network, optimizer, spec.classes, config, samples, folder, workers)


def insulator_paper(config, samples, folder, workers):
    sizes, ratios = fit_anchors(np.array([b.corners for s in samples for b in s.boxes]) * 0.7, config.blocks - 1)
    shape = {name: getattr(config, name) for name in ("backbone", "width", "squeeze_excitation", "blocks", "proposals")}
    spec = InsulatorSpec(recipe="paper", classes=classes_of(samples), anchor_sizes=sizes, anchor_ratios=ratios, **shape)
    network = RCNN(spec, pretrained=True).train()
    optimizer = torch.optim.SGD([p for p in network.parameters() if p.requires_grad], config.alpha / 20, momentum=0.9)
    return detect(network, optimizer, spec.classes, config, samples, folder, workers)
