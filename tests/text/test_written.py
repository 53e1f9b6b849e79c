import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_caption.decoding.rules import constraints_for
from keras_caption.decoding.settings import Decoding
from keras_caption.errors import ConfigError
from keras_caption.text import END, MODES, Vocabulary, tokenize
from keras_caption.text.spelling import Spelling

CAPTIONS = [
    "Red Nike Air Max 90, size 42.",
    "1girl, long_hair,smile, (masterpiece:1.2), #ootd",
    "The man’s dog isn't \"here\" - it's at AT&T... for $3.50 (5%)!",
    "Un chien : « Médor » ; l'été ?",
    "كلب يجري، على العشب؟",
    "一只狗，在 New York跑。",
    "สุนัขวิ่ง บนหญ้า",
    "एक कुत्ता दौड़ रहा है। 👩‍👩‍👧",
]
PIECES = [*"aZ7 .,:'’-/(\"$%狗ー。ก\u0e34\u0301\u200d\u0600👩", "n't", "'s", "\n"]


def vocabulary_of(*captions, mode="words"):
    blank = Vocabulary((), mode, as_written=True)
    return blank.extended(map(blank.tokenize, captions))


@pytest.mark.parametrize("mode", MODES)
@given(st.sampled_from(CAPTIONS) | st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_text_comes_back_from_a_stored_vocabulary_and_from_an_exports_table(mode, text):
    vocabulary = Vocabulary.from_dict(vocabulary_of(text, mode=mode).to_dict())
    ids = [*vocabulary.encode(vocabulary.tokenize(text)), END]
    expected = " ".join(unicodedata.normalize("NFC", text).split())
    assert vocabulary.decode(ids) == Spelling.of(vocabulary).decode(ids) == expected


def test_no_control_character_is_learned():
    vocabulary = vocabulary_of("\ufeffA\b do\x1bg\x00.\r\n")
    assert vocabulary.tokens(vocabulary.encode(vocabulary.tokenize("A dog."))) == ["A", "dog", "."]


def test_a_standard_vocabulary_keeps_its_ids_and_its_spelling():
    text = "the man's t-shirt isn't (very) red at 10:30 for $3.50"
    standard = Vocabulary.build([tokenize(text)]).with_styles(["a", "b"])
    written, ids = standard.written(), standard.encode(tokenize(text))
    assert written.encode(written.tokenize(text)) == ids
    assert written.decode(ids) == text
    assert written.start_of("b") == standard.start_of("b")


def test_a_prefix_is_taken_as_written_and_a_ban_covers_every_spelling():
    vocabulary = vocabulary_of("Photo: Dog, dog,DOG photo cat")
    constraints = constraints_for(Decoding(prefix="Photo:", ban=("dOg", ",")), vocabulary, 5)
    assert vocabulary.decode(constraints.prefix) == "Photo:"
    banned = vocabulary.tokens(constraints.banned.nonzero()[0])
    assert sorted(banned) == [",", ",", "DOG", "Dog", "dog"]
    with pytest.raises(ConfigError, match="does not know '!',"):
        constraints_for(Decoding(prefix="Photo!"), vocabulary, 5)
