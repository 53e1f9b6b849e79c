import pytest
import tensorflow as tf

from keras_caption.decoding import tuned
from keras_caption.decoding.ensemble import Ensemble
from keras_caption.decoding.settings import Decoding
from keras_caption.decoding.tuned import CALLS_BEFORE_TRIAL, LARGEST_BATCH, TunedSearch
from tests.decoding.table_model import TableModel, plain_beam, random_tables, unpadded
from tests.layers.weights import assert_close
from tests.models.helpers import FEATURES, rescored, tiny_model

STEPS = 4


class NeedsPython(TableModel):
    def encode(self, features, training=False):
        return tf.ensure_shape(
            tf.numpy_function(lambda x: x, [features], "float32"), features.shape
        )


class DiffersUnderXla(TableModel):
    def encode(self, features, training=False):
        return -features if tf.__internal__.get_enclosing_xla_context() else features


@pytest.fixture
def xla_seconds(monkeypatch):
    """What the clock says of XLA. The plain graph takes 1."""
    said = [0.1]
    monkeypatch.setattr(tuned, "_seconds", lambda own, _: said[0] if is_xla(own) else 1.0)
    return said


def is_xla(compiled):
    return bool(compiled.function._jit_compile)


def after_the_trial(model, features, **decoding):
    search = TunedSearch(model, Decoding(beam_size=3, **decoding))
    for _ in range(CALLS_BEFORE_TRIAL):
        search(features)
    assert not search._xla.function.experimental_get_tracing_count()
    return search, search(features)


@pytest.mark.parametrize(
    ("model", "seconds", "xla_wins"),
    [
        (TableModel, 0.1, True),
        (TableModel, 0.95, False),
        (NeedsPython, 0.1, False),
        (DiffersUnderXla, 0.1, False),
    ],
)
def test_xla_is_kept_only_if_it_works_agrees_and_is_clearly_faster(
    model, seconds, xla_wins, xla_seconds
):
    xla_seconds[0], tables = seconds, random_tables(2)
    search, found = after_the_trial(model(tables.shape[-1], STEPS), tables)
    assert is_xla(search._winners[2]) == xla_wins
    assert search.awaits_trial(1) and not search.awaits_trial(2)
    for batch, tokens in ((tables, found.tokens), (tables[:1], search(tables[:1]).tokens)):
        expected = [plain_beam(table, STEPS, 3)[0] for table in batch]
        assert [unpadded(own[0]) for own in tokens] == expected


@pytest.mark.parametrize(("images", "method"), [(LARGEST_BATCH + 1, "beam"), (1, "sample")])
def test_large_batches_and_samples_get_no_trial(images, method):
    tables = random_tables(images)
    search, _ = after_the_trial(TableModel(tables.shape[-1], STEPS), tables, method=method)
    assert not search._xla.function.experimental_get_tracing_count()


def test_a_real_ensemble_keeps_its_scores_under_xla(xla_seconds):
    ensemble = Ensemble([tiny_model("lstnet").for_inference()])
    search, (tokens, scores) = after_the_trial(ensemble, [FEATURES], n_best=3, min_length=3)
    assert is_xla(search._winners[len(FEATURES)])
    assert_close(scores, rescored(ensemble, [FEATURES], tokens))
