"""Integer products, held near to the float32 graph that they replace."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf
import tf2onnx

from keras_caption.backbones import load_backbone, resolve_backbone
from keras_caption.export import onnx_int8
from keras_caption.export.exporting import export
from keras_caption.export.graph import BACKBONE_SCOPE
from keras_caption.export.onnx import OPSET
from keras_caption.inference.captioner import Captioner
from tests.backbones.checkpoints import TinySiglip
from tests.export.tiny import tiny_member


def features(model, pixels):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(None, {"pixels": pixels})[0]


def test_siglip_is_fused_stays_near_and_ignores_its_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_int8, "MIN_QUANTIZED_SIZE", 100)
    backbone = load_backbone(resolve_backbone(TinySiglip().save(tmp_path / "weights"), grid=2))

    def network(pixels):
        with tf.name_scope(BACKBONE_SCOPE):
            return backbone.network(pixels)

    signature = [tf.TensorSpec((None, 26, 26, 3), tf.uint8, "pixels")]
    model, _ = tf2onnx.convert.from_function(
        tf.function(network, autograph=False), signature, OPSET
    )
    pixels = np.random.default_rng(0).integers(0, 256, (3, 26, 26, 3), np.uint8)
    expected = features(model, pixels)
    onnx_int8.quantize(model, BACKBONE_SCOPE)
    counts = Counter(node.op_type for node in model.graph.node)
    assert (counts["MatMulInteger"], counts["LayerNormalization"], counts["Gelu"]) == (4, 4, 2)
    used = {name for node in model.graph.node for name in node.input}
    assert {weight.name for weight in model.graph.initializer} <= used
    found = features(model, pixels)
    assert np.linalg.norm(found - expected) < 0.02 * np.linalg.norm(expected)
    np.testing.assert_allclose(features(model, pixels[:1]), found[:1], atol=1e-5)


def test_no_pair_of_weights_can_saturate_16_bits():
    matrix = np.random.default_rng(0).normal(size=(64, 500)).astype("float32")
    matrix[:, 0] = 0
    integers, scales = onnx_int8.round_matrix(matrix)
    assert 255 * np.abs(integers[::2].astype(int) + integers[1::2]).max() < 2**15
    assert (np.abs(integers * scales - matrix) <= 0.501 * scales).all()


@pytest.mark.slow
def test_only_the_backbone_of_an_export_multiplies_in_integers(photos, tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_int8, "MIN_QUANTIZED_SIZE", 100)
    backbone = resolve_backbone(TinySiglip().save(tmp_path / "weights"), grid=2)
    captioner = Captioner([tiny_member("lstnet", backbone)])
    exported = export(captioner, "onnx", tmp_path / "out", int8=True, check=photos)
    assert all(one.scores_within(0.05) for one in exported.checked)
    assert sum(node.op_type == "MatMulInteger" for node in onnx.load(exported.path).graph.node) == 4
