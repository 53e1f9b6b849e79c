import numpy as np
from scipy import sparse

from keras_caption.data import Example
from keras_caption.features.synthetic import RIDGE, SyntheticFeatures, ridge

COLORS, SHAPES = ["red", "green", "blue"], ["ball", "box", "cone"]
MEANINGS = dict(zip(COLORS + SHAPES, np.eye(6), strict=True))


class Pictures:
    """Each word of an image's id raises one channel. The cells differ by noise."""

    shape, identity = (2, 2, 6), "pictures"

    def has(self, example):
        return example.split == "train"

    def read(self, examples, mirrored=None):
        return np.stack([self._grid(*example.id.split()) for example in examples]).astype("float16")

    def _grid(self, color, shape, number):
        noise = np.random.default_rng(int(number)).normal(0, 0.05, self.shape)
        return 3 + MEANINGS[color] + MEANINGS[shape] + noise


def example(name, split):
    return Example(name, name, None, (), split)


def test_each_prediction_is_that_of_a_fit_without_its_row():
    rng = np.random.default_rng(0)
    bags, targets = rng.random((9, 4)) * (rng.random((9, 4)) < 0.6), rng.normal(size=(9, 3))

    def fit(rows):
        padded = np.vstack([bags[rows], RIDGE**0.5 * np.eye(4)])
        return np.linalg.lstsq(padded, np.vstack([targets[rows], np.zeros((4, 3))]), None)[0]

    weights, predictions = ridge(sparse.csr_array(bags), targets)
    np.testing.assert_allclose(weights, fit(np.arange(9)), atol=1e-6)
    left_out = [bags[row] @ fit(np.arange(9) != row) for row in range(9)]
    np.testing.assert_allclose(predictions, left_out, atol=1e-6)


def test_a_text_gets_the_features_of_a_pairing_that_no_picture_has():
    pairs = [(c, s) for c in COLORS for s in SHAPES if (c, s) != ("red", "cone")] * 20
    with_images = {
        example(f"{c} {s} {n}", "train"): [["a", c, s]] for n, (c, s) in enumerate(pairs)
    }
    new, unheard = example("new", "text"), example("unheard", "text")
    store = SyntheticFeatures(
        Pictures(), with_images, {new: [["a", "red", "cone"]], unheard: [["zebra"]]}
    )
    real = next(iter(with_images))
    picture, stand_in, blind = store.read([real, new, unheard])
    np.testing.assert_array_equal(picture, Pictures().read([real])[0])
    wanted = 3 + MEANINGS["red"] + MEANINGS["cone"]
    np.testing.assert_allclose(
        stand_in.mean(axis=(0, 1)), wanted, atol=0.3
    )  # Any picture is 1 off.
    assert stand_in.std(axis=(0, 1)).min() > 0.005
    assert np.isfinite(blind).all()
    assert store.has(new) and not store.has(example("other", "text"))
