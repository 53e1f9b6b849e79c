"""LiteRT, once called TensorFlow Lite: built-in operators only, and one picture at a time."""

from pathlib import Path

import tensorflow as tf

from keras_caption.export.format import Format, Runner
from keras_caption.export.graph import CaptionGraph
from keras_caption.export.spelling import Spelling


class LiteRT(Format):
    name = "litert"
    needs = ("ai_edge_litert.interpreter",)
    # Its fast kernels take only tensors whose shapes are known in advance.
    batch_size = 1

    def write(self, graph: CaptionGraph, spelling: Spelling, path: Path) -> None:
        from keras_caption.export.litert_int8 import with_int8_weights

        module = graph.as_module(graph.find, self.batch_size)
        functions = [module.caption.get_concrete_function()]
        converted = tf.lite.TFLiteConverter.from_concrete_functions(functions, module).convert()
        path.write_bytes(with_int8_weights(converted) if self.int8 else converted)

    def open(self, path: Path) -> Runner:
        from ai_edge_litert.interpreter import Interpreter

        run = Interpreter(model_content=path.read_bytes()).get_signature_runner()
        return lambda pixels: run(pixels=pixels)
