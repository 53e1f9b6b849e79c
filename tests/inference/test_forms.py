import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_caption.decoding.settings import Decoding
from keras_caption.errors import ConfigError
from keras_caption.inference.options import Candidate, CaptionOptions
from keras_caption.settings import validated


def formatted(caption, **fields):
    options = validated(CaptionOptions, {"decoding": Decoding(), "n_best": 1} | fields)
    return options.format([Candidate(caption, 0)])[0].caption


@pytest.mark.parametrize(
    ("caption", "sentence"),
    [
        ("a dog in NYC", "A dog in NYC."),
        ("2 dogs", "2 dogs."),
        ('a sign says "stop!"', 'A sign says "stop!"'),
        ("¿un perro?", "¿Un perro?"),
        ("dog, outdoors, ", "Dog, outdoors."),
        ("ёж спит", "Ёж спит."),
        ("一只狗", "一只狗。"),
        ("एक कुत्ता", "एक कुत्ता।"),
        ("หมา", "หมา"),
        ("", ""),
    ],
)
def test_a_sentence_has_a_capital_and_its_scripts_full_stop(caption, sentence):
    assert formatted(caption, sentence=True) == sentence


@given(st.text())
@settings(max_examples=50, derandomize=True, deadline=None)
def test_any_caption_stays_text_and_is_made_a_sentence_only_once(caption):
    assert formatted(caption, template="{0} {caption} {x.y}") == "{0} " + caption + " {x.y}"
    once = formatted(caption, sentence=True)
    assert formatted(once, sentence=True) == once


def test_a_trigger_word_keeps_its_case():
    assert formatted("a dog", template="ohwx, {caption}", sentence=True) == "ohwx, A dog."


@pytest.mark.parametrize("fields", [("ohwx",), (None,), ("\udcff{caption}",), ("{caption}", "no")])
def test_a_form_that_cannot_be_obeyed_is_refused(fields):
    with pytest.raises(ConfigError, match=r"template|sentence"):
        formatted("a dog", **dict(zip(("template", "sentence"), fields, strict=False)))
