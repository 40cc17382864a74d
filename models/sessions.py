"""Runs one of the networks in a graph of `models.onnx`. NumPy only: exports carry this file."""

from typing import Any

import numpy as np


class Networks:
    """The networks in an ONNX Runtime session. They are numbered in the order of their outputs."""

    def __init__(self, session: Any) -> None:
        self._session = session
        self._outputs: dict[str, list[str]] = {}
        chooses = any(value.name == "network" for value in session.get_overridable_initializers())
        for output in session.get_outputs():
            self._outputs.setdefault(output.name.rpartition("/")[0] if chooses else "", []).append(output.name)

    def run(self, pictures: np.ndarray, network: str = "") -> list[np.ndarray]:
        """Return the outputs of the main network, or of a further one."""
        choice = {"network": np.array(list(self._outputs).index(network), np.int64)} if network else {}
        return self._session.run(self._outputs[network], {"pictures": pictures, **choice})
