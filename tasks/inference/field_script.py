"""Runs the Linewarden model beside this file: python predict.py PHOTO... [--out DIR]

Prints a line of JSON for each photo. It needs only onnxruntime, NumPy and Pillow.
"""

import argparse
import hashlib
import json
import sys
import uuid
from functools import partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import onnxruntime


def write_new(path: Path, content: bytes) -> None:
    """Write a file whole or not at all. One that is already there raises `FileExistsError`."""
    if path.exists():
        raise FileExistsError(f"{path} is already there")
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f"._{uuid.uuid4().hex}")
    try:
        unfinished.write_bytes(content)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, default=Path("cleaned"), help="where changed photos go")
    arguments = parser.parse_args()
    here = Path(__file__).parent
    photos = import_module("photos")
    card = json.loads((here / "model.json").read_bytes())
    network = (here / "model.onnx").read_bytes()
    if hashlib.sha256(network).hexdigest() != card["onnx_sha256"]:
        sys.exit("model.onnx is not the file that was exported.")
    onnxruntime.set_default_logger_severity(3)
    run = import_module("sessions").Networks(onnxruntime.InferenceSession(network)).run
    answer = partial(import_module("inference").answer, run, SimpleNamespace(**card["spec"]))
    distances = partial(import_module("glance").distances, run)
    steps = import_module("pipeline")
    pipeline = steps.Pipeline(answer, distances, card["familiarity"], card["kinds"])
    status = 0
    for path in arguments.photos:
        try:
            content = path.read_bytes()
            photo = photos.decode(content)
            result = pipeline.predict(photo)
            line = {
                "path": str(path),
                "sha256": hashlib.sha256(content).hexdigest(),
                **card["origin"],
                **steps.verdict(result.why),
                **steps.fields(result.predictions[0]),
            }
            if "picture" in line:
                line["output"] = str(arguments.out / path.name)
                write_new(arguments.out / path.name, photos.encode(line.pop("picture"), photo, path.name))
            print(json.dumps(line))
        except (OSError, photos.PhotoError) as error:
            print(f"{path}: {error}", file=sys.stderr)
            status = 3
    return status


if __name__ == "__main__":
    sys.exit(main())
