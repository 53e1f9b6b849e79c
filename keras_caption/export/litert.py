"""LiteRT, once called TensorFlow Lite: built-in operators only, and one image at a time."""

from pathlib import Path

import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from keras_caption.export.graph import CaptionGraph, Runner

# Its fast kernels take only tensors whose shapes are known in advance.
BATCH_SIZE = 1


def write(graph: CaptionGraph, path: Path, int8: bool, description_id: str) -> None:
    module = graph.as_module(graph.find, BATCH_SIZE)
    functions = [module.caption.get_concrete_function()]
    converter = tf.lite.TFLiteConverter.from_concrete_functions(functions, module)
    converter.optimizations = [tf.lite.Optimize.DEFAULT] if int8 else []
    path.write_bytes(converter.convert())


def load(path: Path) -> Runner:
    run = Interpreter(model_content=path.read_bytes()).get_signature_runner()
    return lambda pixels: run(pixels=pixels)
