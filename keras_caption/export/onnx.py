"""ONNX, with the search as a `Loop` node."""

import os
from pathlib import Path

import onnxruntime  # noqa: F401 - its absence must show before the slow conversion
import tf2onnx

from keras_caption.export.graph import BACKBONE_SCOPE, CaptionGraph, Runner
from keras_caption.export.onnx_int8 import quantize
from keras_caption.inference.onnx_backend import DESCRIPTION_ID, open_session

BATCH_SIZE = None
OPSET = 18


def write(graph: CaptionGraph, path: Path, int8: bool, description_id: str) -> None:
    function = graph.as_module(graph.find).caption
    # Otherwise tf2onnx copies the whole graph before each of its many optimizing passes.
    os.environ.setdefault("TF2ONNX_CATCH_ERRORS", "FALSE")
    model, _ = tf2onnx.convert.from_function(function, function.input_signature, OPSET)
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    if int8:
        quantize(model, BACKBONE_SCOPE)
    model.metadata_props.add(key=DESCRIPTION_ID, value=description_id)
    path.write_bytes(model.SerializeToString())


def load(path: Path) -> Runner:
    session = open_session(path)
    names = [output.name for output in session.get_outputs()]
    return lambda pixels: dict(zip(names, session.run(names, {"pixels": pixels}), strict=True))
