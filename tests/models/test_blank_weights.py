import keras
import numpy as np

from keras_caption.keras_model import blank_weights


def test_dropout_and_batch_norm_keep_their_starting_state():
    with blank_weights():
        dropout, norm = keras.layers.Dropout(0.5, seed=7), keras.layers.BatchNormalization()
        norm.build((None, 3))
    np.testing.assert_equal(dropout.seed_generator.state.numpy(), [7, 0])
    np.testing.assert_equal(norm.moving_variance.numpy(), [1, 1, 1])


def test_initializers_run_again_after_the_block():
    with blank_weights():
        dense = keras.layers.Dense(2, kernel_initializer="ones")
    dense.build((None, 1))
    np.testing.assert_equal(dense.kernel.numpy(), [[1, 1]])
