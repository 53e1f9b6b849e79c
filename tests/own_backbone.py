"""A user's own backbone: three small blocks, with a batch norm in each and a skip in the last."""

import keras

import keras_caption as kc


def network(scale=1 / 255, activation="tanh"):
    pixels = keras.Input((28, 28, 3))
    x = keras.layers.Rescaling(scale, name="scaled")(pixels)
    for name in ("first", "second"):
        x = keras.layers.Conv2D(6, 2, strides=2, name=f"{name}_conv")(x)
        x = keras.layers.Activation(activation, name=name)(keras.layers.BatchNormalization()(x))
    y = keras.layers.BatchNormalization(name="inside")(keras.layers.Dense(6)(x))
    return keras.Model(pixels, x + keras.layers.Dropout(0.5)(y))


@kc.register_backbone(
    "own-backbone", summary="Three small blocks", image_size=28, block_inputs=["first", "second"]
)
def own_backbone():
    return network()
