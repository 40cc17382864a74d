"""Packs: the decoded samples of one split in one file, mapped into memory and never loaded whole."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

Arrays = Mapping[str, np.ndarray]
FORMAT = 1
ALIGNMENT = 8


def write_pack(path: Path, samples: Iterable[Arrays], classes: Sequence[str] = (), sensor: str = "") -> None:
    """Write the arrays' bytes, then a JSON index, then the index's offset.

    `sensor` is `visible` or `infrared` if the cameras' tags say so of the photos.
    """
    index = []
    with path.open("wb") as file:
        for sample in samples:
            entry = {}
            for name, array in sample.items():
                file.write(bytes(-file.tell() % ALIGNMENT))
                entry[name] = (file.tell(), array.dtype.str, array.shape)
                file.write(array.tobytes())
            index.append(entry)
        offset = file.tell()
        header = {"format": FORMAT, "classes": list(classes), "sensor": sensor, "samples": index}
        file.write(json.dumps(header).encode())
        file.write(offset.to_bytes(8, "little"))


class Pack:
    def __init__(self, path: Path) -> None:
        self._bytes = np.memmap(path, mode="r")
        offset = int.from_bytes(self._bytes[-8:].tobytes(), "little")
        header = json.loads(self._bytes[offset:-8].tobytes())
        self.classes: tuple[str, ...] = tuple(header["classes"])
        self.sensor: str = header.get("sensor", "")
        self._index = header["samples"]

    def __len__(self) -> int:
        return len(self._index)

    def __getitem__(self, sample: int) -> Arrays:
        return {
            name: np.ndarray(shape, dtype, self._bytes, offset)
            for name, (offset, dtype, shape) in self._index[sample].items()
        }

    def __iter__(self) -> Iterator[Arrays]:
        return (self[sample] for sample in range(len(self)))

    def stack(self, name: str, samples: Iterable[int] | None = None) -> np.ndarray:
        return np.stack([self[sample][name] for sample in (range(len(self)) if samples is None else samples)])
