"""A folder's photos in shards, which carry all that a model needs to know of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from tasks.errands import Errand, Runner
from tasks.intake.delivery import Delivery
from tasks.intake.labels.boxes import BoxLabels, Claims
from tasks.intake.photos import Photo, PhotoError, decode
from tasks.progress import bar

Result = TypeVar("Result")
MOST_PHOTOS = 256
MOST_BYTES = 2**25


@dataclass(frozen=True)
class Shot:
    name: str
    content: bytes | PhotoError
    claims: Claims

    def read(self) -> tuple[bytes, Photo]:
        if isinstance(self.content, PhotoError):
            raise self.content
        return self.content, decode(self.content)


def _shards(delivery: Delivery, names: Sequence[str], labels: BoxLabels | None) -> Iterator[list[Shot]]:
    shard, size = list[Shot](), 0
    for name in names:
        content: bytes | PhotoError
        try:
            size += len(content := delivery.content(name))
        except PhotoError as error:
            content = error
        shard.append(Shot(name, content, labels.claims(name) if labels else []))
        if len(shard) == MOST_PHOTOS or size >= MOST_BYTES:
            yield shard
            shard, size = [], 0
    if shard:
        yield shard


def through_shards(
    label: str,
    runner: Runner,
    errand: Callable[[list[Shot]], Errand[list[Result]]],
    delivery: Delivery,
    names: Sequence[str],
    labels: BoxLabels | None,
) -> Iterator[Result]:
    """A result for each photo, in order. Shards are cut the same way wherever they run, so the results are equal."""
    with bar(label) as advance:
        shards = runner.run(map(errand, _shards(delivery, names, labels)))
        for done, result in enumerate((result for shard in shards for result in shard), 1):
            advance(done, len(names))
            yield result
