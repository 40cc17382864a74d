"""A frozen vision transformer, and a cache of its features.

The default weights are DINOv2's (https://arxiv.org/abs/2304.07193), under the Apache 2.0 licence.
"""

import hashlib
import uuid
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import PIL
import timm
import torch
import torch.nn.functional as F
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .hardware import device, has_bf16
from .packs import Arrays, Pack, write_pack
from .pretrained import backbone, normalise, weights_digest
from .run import TrainingError

LONG_SEQUENCE = 256


class _AttentionByHead(TorchFunctionMode):
    """In bf16 on a CPU, plain products a head at a time are over twice as fast as the fused attention."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is not F.scaled_dot_product_attention:
            return function(*args, **(kwargs or {}))
        heads = zip(*(part.flatten(0, 1) for part in args), strict=True)
        attended = [(query * query.shape[1] ** -0.5 @ key.T).softmax(1) @ value for query, key, value in heads]
        return torch.stack(attended).unflatten(0, args[0].shape[:2])


class FrozenTransformer(nn.Module):
    """Gives the tokens after some of its blocks, for pictures whose sides are multiples of `patch`.

    It has a forward pass of its own, since timm resamples the positions in a way that ONNX cannot express.
    Its weights are rounded to half precision, in which they are also saved.
    """

    def __init__(self, name: str, blocks: Sequence[int], pretrained: bool = False) -> None:
        super().__init__()
        whole = backbone(name, pretrained=pretrained, num_classes=0, **_depth(pretrained, blocks))
        if not isinstance(whole, VisionTransformer) or whole.cls_token is None or whole.num_prefix_tokens != 1:
            raise TrainingError(f"{name} is not a plain vision transformer, as vit_small_patch14_dinov2 is.")
        if whole.no_embed_class or not 1 <= min(blocks) <= max(blocks) <= len(whole.blocks):
            raise TrainingError(f"{name} cannot give the features of the blocks {', '.join(map(str, blocks))}.")
        self.patch: int = whole.patch_embed.patch_size[0]
        self.channels: int = whole.embed_dim
        self.embed = whole.patch_embed.proj
        self.first_norm = whole.norm_pre
        self.blocks = whole.blocks[: max(blocks)]
        self.norm = whole.norm
        self._taken = tuple(blocks)
        assert whole.pos_embed is not None
        positions = whole.pos_embed[:, 1:].unflatten(1, whole.patch_embed.grid_size).permute(0, 3, 1, 2)
        self.positions = nn.Parameter(positions.contiguous())
        self.class_token = nn.Parameter(whole.cls_token + whole.pos_embed[:, :1])
        self.half().float().requires_grad_(False).eval()

    def train(self, mode: bool = True) -> "FrozenTransformer":
        return super().train(False)

    def forward(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        """Return the last class token as N x C, and the chosen blocks' patches as N x rows x columns x channels."""
        patches = self.embed(normalise(batch))
        rows, columns = patches.shape[2:]
        patches = patches + F.interpolate(self.positions, (rows, columns), mode="bilinear")
        tokens = torch.cat([self.class_token.expand(batch.shape[0], -1, -1), patches.flatten(2).transpose(1, 2)], 1)
        tokens = self.first_norm(tokens)
        taken = []
        by_head = torch.is_autocast_enabled("cpu") and rows * columns > LONG_SEQUENCE
        for number, block in enumerate(self.blocks, 1):
            with _AttentionByHead() if by_head else nullcontext():
                tokens = block(tokens)
            if number in self._taken:
                taken.append(self.norm(tokens))
        features = torch.cat(taken, 2)[:, 1:]
        return taken[-1][:, 0], features.reshape(batch.shape[0], rows, columns, self.channels * len(taken))

    def identity(self) -> str:
        """Return a text that changes with anything that could change its features."""
        precision = f"{device().type} {has_bf16()} {torch.__version__} {timm.__version__} {PIL.__version__}"
        return f"{weights_digest(self)} {self._taken} {precision}"


def _depth(pretrained: bool, blocks: Sequence[int]) -> dict[str, object]:
    """Saved weights are about to be loaded, so no time goes into blocks that are dropped, or into random values."""
    return {} if pretrained else {"depth": max(blocks), "weight_init": "skip"}


class FeatureCache:
    """Keeps what a frozen network makes of a picture, by a digest of both. It is safe to delete between runs."""

    def __init__(self, folder: Path, network: FrozenTransformer, code: str) -> None:
        """`code` is the file that turns pictures into features. A change to it makes them all anew."""
        sources = b"".join(Path(file).read_bytes() for file in (__file__, code))
        self._folder = folder / hashlib.sha256(network.identity().encode() + sources).hexdigest()[:16]
        self._folder.mkdir(parents=True, exist_ok=True)

    def file(self, key: bytes, compute: Callable[[], Arrays]) -> Path:
        """Return the pack that holds `compute()`, which runs only if nothing is kept for this key."""
        path = self._folder / hashlib.sha256(key).hexdigest()
        if not _is_whole(path):
            aside = path.with_name(f"._{uuid.uuid4().hex}")
            write_pack(aside, [compute()])
            aside.replace(path)
        return path


def _is_whole(path: Path) -> bool:
    """A power cut can leave a file cut short."""
    try:
        return len(Pack(path)) == 1
    except (FileNotFoundError, ValueError):
        return False
