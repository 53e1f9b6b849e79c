import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_caption.training.objectives import SHARPNESS, advantages, beam_weights
from keras_caption.training.settings import Stage
from keras_caption.training.stage import build_optimizer, learning_rates
from keras_caption.training.updater import weighted_accuracy, weighted_cross_entropy


@pytest.mark.parametrize("smoothing", [0.0, 0.2])
def test_loss_and_its_hand_written_gradient_equal_keras(smoothing):
    chance = np.random.default_rng(0)
    logits = tf.constant(chance.normal(0, 5, (9, 7)), tf.float32)
    words = tf.constant(chance.integers(7, size=9), tf.int32)
    weights = tf.constant(chance.normal(size=9), tf.float32)
    ours, slopes = weighted_cross_entropy(logits, words, weights, smoothing)
    with tf.GradientTape() as tape:
        tape.watch(logits)
        losses = keras.losses.categorical_crossentropy(
            tf.one_hot(words, 7), logits, True, smoothing
        )
        oracle = tf.reduce_sum(weights * losses)
    np.testing.assert_allclose(ours, oracle, rtol=1e-5)
    np.testing.assert_allclose(slopes, tape.gradient(oracle, logits), atol=1e-5)


def test_accuracy_weighs_the_words_that_rank_first():
    logits = tf.constant([[1.0, 0.0], [1.0, 0.0], [0.0, 2.0]])
    assert weighted_accuracy(logits, tf.constant([0, 1, 1]), tf.constant([1.0, 2, 4])) == 5


@pytest.mark.parametrize(
    ("baseline", "expected"),
    [("mean", [-2, -1, 3]), ("leave-one-out", [-3, -1.5, 4.5]), ("greedy", [-1, 0, 4])],
)
def test_baselines_ignore_candidates_that_do_not_count(baseline, expected):
    rewards, counts = np.array([[1.0, 2, 6, 99]]), np.array([[True, True, True, False]])
    found = advantages(rewards, counts, baseline, np.array([[2.0]]))
    assert found[0, :3].tolist() == expected


def test_weighted_beams_give_the_gradient_of_the_expected_reward():
    rng = np.random.default_rng(0)
    scores, rewards = -20 * rng.random((4, 5)), 3 * rng.random((4, 5))
    watched = tf.Variable(scores)
    with tf.GradientTape() as tape:
        expected_reward = tf.reduce_sum(tf.nn.softmax(SHARPNESS * watched) * rewards)
    counts = beam_weights(scores, np.ones((4, 5), bool))
    ours = counts / 5 * advantages(rewards, counts, "mean", None)
    np.testing.assert_allclose(SHARPNESS * ours, tape.gradient(expected_reward, watched))


def test_absent_beams_have_no_weight():
    scores = np.array([[-1, -1, -np.inf], [-1, -2, -3]], "float32")
    present = np.array([[True, True, False], [False, False, False]])
    assert beam_weights(scores, present).tolist() == [[1, 1, 0], [0, 0, 0]]


@pytest.mark.parametrize("baseline", ["mean", "leave-one-out"])
def test_equal_rewards_have_exactly_no_advantage(baseline):
    assert not advantages(np.full((2, 3), 0.1), np.ones((2, 3), bool), baseline, None).any()


def test_the_papers_schedule():
    milestones = {10: 2e-5, 12: 4e-6}
    stage = Stage(
        epochs=18, learning_rate=1e-4, schedule="constant", warmup_epochs=4, milestones=milestones
    )
    at_epoch_ends = learning_rates(stage, 7)[6::7]
    expected = [2.5e-5, 5e-5, 7.5e-5, *[1e-4] * 6, *[2e-5] * 2, *[4e-6] * 7]
    np.testing.assert_allclose(at_epoch_ends, expected, rtol=1e-6)


def test_cosine_decay_equals_keras():
    rates = learning_rates(Stage(epochs=5, learning_rate=0.1, warmup_epochs=1), 4)
    oracle = keras.optimizers.schedules.CosineDecay(0.1, 16)
    np.testing.assert_allclose(rates[4:], [oracle(step) for step in range(16)], atol=1e-7)


def test_rmsprop_moves_a_weight_with_a_faint_gradient():
    weight = keras.Variable([0.0])
    optimizer = build_optimizer(
        Stage(optimizer="rmsprop"), np.float32([0.001]), [weight], "float32"
    )
    optimizer.apply([tf.constant([1e-5])], [weight])
    assert weight.numpy()[0] == pytest.approx(-0.001 / np.sqrt(0.1), rel=1e-2)


def test_weight_decay_spares_biases():
    kernel, bias = keras.Variable([[1.0]]), keras.Variable([1.0])
    stage = Stage(weight_decay=0.5)
    optimizer = build_optimizer(stage, np.float32([0.1]), [kernel, bias], "float32")
    optimizer.apply([tf.zeros((1, 1)), tf.zeros(1)], [kernel, bias])
    assert (kernel.numpy().item(), bias.numpy().item()) == (pytest.approx(0.95), 1)
