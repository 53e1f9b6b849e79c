"""The built-in list, a user's own file, and the training captions that are made with them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_caption.errors import DataError
from keras_caption.names.masking import masked_captions
from keras_caption.names.name_list import (
    MASS,
    MAX_NAMES,
    PLACEHOLDERS,
    PLURAL,
    SINGULAR,
    built_in_names,
    own_name,
    read_names,
    subtree_ends,
    with_ancestors,
)


def test_each_name_is_followed_by_exactly_its_descendants():
    names = built_in_names()
    assert len({name.name for name in names}) == len(names) > 4000
    lineages = [set(with_ancestors(name.name)) for name in names]
    for place, end in enumerate(subtree_ends(names)):
        inside = [names[place].name in each for each in lineages[place : end + 1]]
        assert inside[: end - place] == [True] * (end - place) and not any(inside[end - place :])


def test_no_name_is_for_a_kind_of_person():
    people = {"person", "man", "woman", "boy", "girl", "child", "baby", "lady", "worker", "nurse"}
    assert not people & {name.name for name in built_in_names()}


@pytest.mark.parametrize(
    ("text", "article", "placeholders"),
    [
        ("Sachertorte", "a", (SINGULAR,)),
        ("épée", "an", (SINGULAR,)),
        ("unicycle for two", "a", (SINGULAR,)),
        ("SUV", "an", (SINGULAR,)),
        ("USB hub", "a", (SINGULAR,)),
        ("egg fried rice", "", (MASS,)),
        ("kitchen scissors", "", (PLURAL,)),
        ("pickled carrots", "", (PLURAL,)),
        ("bottle of wine", "a", (SINGULAR,)),
        ("slices of cake", "", (PLURAL,)),
    ],
)
def test_the_grammar_of_an_own_name(text, article, placeholders):
    assert (own_name(text).article, own_name(text).placeholders) == (article, placeholders)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_is_read_as_people_save_it(encoding, newline, tmp_path):
    lines = ["- crème brûlée,, ", "", '"salt, coarse"', "the  Eiffel\tTower", "Crème Brûlée"]
    (tmp_path / "names.txt").write_bytes(newline.join(lines).encode(encoding))
    expected = ("crème brûlée", "salt, coarse", "the Eiffel Tower")
    assert read_names(tmp_path / "names.txt") == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (" \n", "no names"),
        ("x" * 201, "200 characters"),
        ("\n".join(f"thing {n}" for n in range(MAX_NAMES + 1)), "2,000"),
        ("a\x1b[31m", "not a name"),
    ],
    ids=["empty", "long", "many", "control"],
)
def test_a_bad_file_is_refused(content, cause, tmp_path):
    (tmp_path / "names.txt").write_text(content)
    with pytest.raises(DataError, match=cause):
        read_names(tmp_path / "names.txt")


@pytest.mark.parametrize(
    ("caption", "masked"),
    [
        ("a white llama in a field", "<about animal> a white <name singular> in a field"),
        ("two red pandas sleeping", "<about animal> two <name plural> sleeping"),
        ("a man eating rice", "<about dish> a man eating <name mass>"),
        ("a pair of scissors", "<about pair> a pair of <name plural>"),
        ("a violin player", None),
        ("a brick building", None),
        ("an orange and white one", None),
        ("a bowl of something", None),
        ("a stuffed llama", None),
    ],
)
def test_only_a_whole_noun_is_masked(caption, masked):
    [copies] = masked_captions([[caption.split()]])
    assert [" ".join(copy) for copy in copies] == ([masked] if masked else [])


def test_the_subject_is_the_rarest_name_that_captions_agree_on():
    llama = ["a llama and a dog", "a dog with a llama", "a dog and a kite", "a dog", "a dog"]
    images = [[text.split() for text in llama], *[[["a", "dog"]]] * 500]
    first, *others = masked_captions(images)
    assert [" ".join(copy[1:]) for copy in first] == [
        "a <name singular> and a dog",
        "a dog with a <name singular>",
    ]
    assert 60 < sum(map(len, others)) < 140  # 500 x sqrt(20 / 501)


WORDS = st.sampled_from(["a", "two", "dog", "dogs", "hot", "rice", "on", "sheep", "red", "panda"])


@given(st.lists(st.lists(st.lists(WORDS, max_size=6), min_size=1, max_size=3), max_size=4))
def test_a_masked_caption_is_a_real_one_with_one_gap(images):
    for captions, copies in zip(images, masked_captions(images), strict=True):
        for _, *copy in copies:
            [gap] = [place for place, word in enumerate(copy) if word in PLACEHOLDERS]
            before, after = copy[:gap], copy[gap + 1 :]
            assert any(c[:gap] == before and c[len(c) - len(after) :] == after for c in captions)
