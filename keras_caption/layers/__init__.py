"""The papers' layers. Each works in any Keras model."""

from keras_caption.layers.locality_sensitive_attention import LocalitySensitiveAttention
from keras_caption.layers.locality_sensitive_fusion import LocalitySensitiveFusion
from keras_caption.layers.permute_softmax_attention import PermuteSoftmaxAttention

__all__ = ["LocalitySensitiveAttention", "LocalitySensitiveFusion", "PermuteSoftmaxAttention"]
