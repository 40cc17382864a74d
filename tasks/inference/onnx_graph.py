"""A model as an ONNX graph, which gives PyTorch's outputs at twice its speed on a CPU, and without importing it.

A gate report names the graph by its digest, so it is checked as the weights are.
"""

import json
import os
from collections.abc import Sequence
from pkgutil import resolve_name
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

from models.sessions import Networks
from tasks.family import Family

if TYPE_CHECKING:
    from models.saving import Predictor

TOLERANCE = 1e-3
"""Of each raw output, or one level where the output is a picture."""
PROBE = np.random.RandomState(0).randint(256, size=(1, 64, 96, 3), dtype=np.uint8)
"""From NumPy's frozen generator, so it is the same in every version."""

onnxruntime.set_default_logger_severity(4)
onnxruntime.disable_telemetry_events()


class Graph:
    def __init__(self, content: bytes, family: Family, spec: dict[str, Any], workers: int = 1) -> None:
        """So many `workers` will call it at once. They share the cores out, which is faster than each using all."""
        options = onnxruntime.SessionOptions()
        configured = os.environ.get("OMP_NUM_THREADS", "")
        cores = int(configured) if configured.isdecimal() else len(os.sched_getaffinity(0))
        options.intra_op_num_threads = max(cores // workers, 1)
        # Idle threads would spin on the cores that decode the next photos.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        self.run = Networks(self._session).run
        self._family = family
        self._spec = SimpleNamespace(**spec)

    def predict(self, pictures: Sequence[np.ndarray]) -> list[Any]:
        return resolve_name(self._family.answer)(self.run, self._spec, pictures)

    def repeats_probe(self) -> bool:
        """Whether this ONNX Runtime gives what PyTorch gave when the graph was made."""
        stored = self._session.get_modelmeta().custom_metadata_map
        probes = {"": json.loads(stored["probe"]), **json.loads(stored.get("further probes", "{}"))}
        return all(
            _agree(self.run(np.resize(PROBE, probe["shape"]), name), list(map(np.array, probe["outputs"])))
            for name, probe in probes.items()
        )


def _agree(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]) -> bool:
    return all(
        a.size == b.size and np.allclose(a.ravel(), b.ravel(), TOLERANCE, 1 if a.dtype == np.uint8 else TOLERANCE)
        for a, b in zip(ours, theirs, strict=True)
    )


def make_graph(family: Family, predictor: Predictor[Any], picture: np.ndarray) -> bytes | None:
    """Trace a predictor on a picture, and return its ONNX graph.

    It returns None unless the graph gives PyTorch's outputs on other sizes, counts and contents too.
    """
    import onnx

    from models.onnx import export_onnx, network_inputs

    picture = picture[:1024, :1024]
    # Not a blank picture: its equal scores could come in any order.
    noise = np.random.default_rng(0).integers(256, size=picture.shape, dtype=np.uint8)
    others = [picture[: max(len(picture) * 2 // 3, 1)].transpose(1, 0, 2).copy(), noise]
    calls = network_inputs(predictor, [picture]) + network_inputs(predictor, others)
    probes = {
        name: {
            "shape": batch.shape,
            "outputs": [output.tolist() for output in predictor.run(np.resize(PROBE, batch.shape), name)],
        }
        for batch, name in network_inputs(predictor, [PROBE[0]])
    }
    made = export_onnx(predictor, picture)
    onnx.helper.set_model_props(made, {"probe": json.dumps(probes.pop("")), "further probes": json.dumps(probes)})
    content = made.SerializeToString()
    graph = Graph(content, family, {})
    try:
        return content if all(_agree(graph.run(*call), predictor.run(*call)) for call in calls) else None
    except Fail, InvalidArgument, RuntimeException:
        return None
