"""Writes a predictor as one ONNX graph: bytes of N x H x W x 3 pictures in, the predictor's raw outputs out.

A predictor with further networks gets a second, optional input, `network`, which numbers the one to run. The outputs
of a further network start with its name and a slash, and those of the networks that did not run are empty.
"""

import hashlib
import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper

from . import glance
from .hardware import device
from .saving import Predictor

Call = tuple[np.ndarray, str]
"""A batch, and the name of the network that is shown it."""
LEAST_SHARED = 10_000
"""Weights of fewer numbers are not worth sharing or halving."""


def network_inputs(model: Predictor[Any], pictures: Sequence[np.ndarray]) -> list[Call]:
    """Return what each network is shown of these pictures. One that they do not call on gets its own example."""
    shown: list[Call] = []

    def watch(batch: np.ndarray, network: str = "") -> list[np.ndarray]:
        shown.append((batch, network))
        return model.run(batch, network)

    type(model).answer(watch, model.spec, pictures)
    if model.familiarity:
        glance.distances(watch, pictures)
    unused = model.further_networks().keys() - {name for _, name in shown}
    return shown + [(model.further_networks()[name].example(pictures[0]), name) for name in sorted(unused)]


def _traced(network: torch.nn.Module, batch: np.ndarray) -> onnx.ModelProto:
    """By tracing, since the newer exporter cannot follow torchvision's detectors."""
    sizes = {"pictures": {0: "count", 1: "height", 2: "width"}}
    file = io.BytesIO()
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        export: Any = torch.onnx.export
        export(network, (torch.tensor(batch),), file, input_names=["pictures"], dynamic_axes=sizes, dynamo=False)
    return onnx.load_from_string(file.getvalue())


def _share_frozen_weights(branch: onnx.GraphProto, shared: dict[str, np.ndarray]) -> None:
    """Move the weights that lose nothing in half precision to `shared`, so that a transformer is stored once."""
    names = {}
    for tensor in list(branch.initializer):
        values = numpy_helper.to_array(tensor)
        if values.dtype == np.float32 and values.size >= LEAST_SHARED and (values.astype(np.float16) == values).all():
            names[tensor.name] = hashlib.sha256(str(values.shape).encode() + values.tobytes()).hexdigest()
            shared[names[tensor.name]] = values.astype(np.float16)
            branch.initializer.remove(tensor)
    for node in branch.node:
        node.input[:] = [names.get(name, name) for name in node.input]


def _choice(number: int, name: str, branch: onnx.GraphProto) -> tuple[list[onnx.NodeProto], list[onnx.ValueInfoProto]]:
    """Return the nodes that run a branch only if `network` has its number, and their outputs."""
    kinds = [output.type.tensor_type.elem_type for output in branch.output]
    outputs = [f"{name}/{place}" if name else f"output{place}" for place in range(len(kinds))]

    def declared(names: Sequence[str]) -> list[onnx.ValueInfoProto]:
        return [helper.make_tensor_value_info(one, kind, None) for one, kind in zip(names, kinds, strict=True)]

    blanks = [f"{output} empty" for output in outputs]
    empty = [helper.make_tensor(blank, kind, [0], []) for blank, kind in zip(blanks, kinds, strict=True)]
    idle = [helper.make_node("Constant", [], [tensor.name], value=tensor) for tensor in empty]
    otherwise = helper.make_graph(idle, f"{name} idle", [], declared(blanks))
    nodes = [
        helper.make_node("Constant", [], [f"number {number}"], value_int=number),
        helper.make_node("Equal", ["network", f"number {number}"], [f"chosen {number}"]),
        helper.make_node("If", [f"chosen {number}"], outputs, then_branch=branch, else_branch=otherwise),
    ]
    return nodes, declared(outputs)


def _joined(parts: Mapping[str, onnx.ModelProto]) -> onnx.ModelProto:
    shared: dict[str, np.ndarray] = {}
    nodes, outputs = [], []
    for number, (name, part) in enumerate(parts.items()):
        branch = onnx.compose.add_prefix_graph(part.graph, f"{number}.", rename_inputs=False)
        del branch.input[:]
        _share_frozen_weights(branch, shared)
        choice, its_outputs = _choice(number, name, branch)
        nodes += choice
        outputs += its_outputs
    weights = [numpy_helper.from_array(values, f"{name} halved") for name, values in shared.items()]
    widened = [helper.make_node("Cast", [f"{name} halved"], [name], to=TensorProto.FLOAT) for name in shared]
    main = parts[""]
    inputs = [*main.graph.input, helper.make_tensor_value_info("network", TensorProto.INT64, [])]
    default = numpy_helper.from_array(np.array(0, np.int64), "network")
    graph = helper.make_graph([*widened, *nodes], "model", inputs, outputs, [default, *weights])
    return helper.make_model(graph, opset_imports=main.opset_import, ir_version=main.ir_version)


def export_onnx(model: Predictor[Any], picture: np.ndarray) -> onnx.ModelProto:
    """Return the graph, traced on what the networks are shown of `picture`."""
    examples = {name: batch for batch, name in network_inputs(model, [picture])}
    networks = {"": model.cpu(), **model.further_networks()}
    parts = {name: _traced(network, examples[name]) for name, network in networks.items()}
    model.to(device())
    return _joined(parts) if len(parts) > 1 else parts[""]
