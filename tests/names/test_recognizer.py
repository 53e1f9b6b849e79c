"""Recognition, of vectors that are built to have known cosines with the names."""

import numpy as np
import pytest

from keras_caption.names.name_list import built_in_names, own_name
from keras_caption.names.recognizer import NONE, Recognizer, stored_vectors

PLACES = {name.name: place for place, name in enumerate(built_in_names())}
BEETLES = ["stag beetle", "ladybug", "weevil"]


@pytest.fixture
def recognized(monkeypatch):
    """Each name of a test, and "person", gets an axis of its own. All others match nothing."""

    def recognize(cosines, own=(), banned=()):
        axes = dict(zip(cosines, np.eye(len(cosines) + 1, dtype="f4"), strict=False))
        vectors = np.zeros((len(PLACES), len(cosines) + 1), "f4")
        for name in axes.keys() & PLACES.keys():
            vectors[PLACES[name]] = axes[name]
        people = np.array([axes.get("person", vectors[0] * 0)])
        stored = {"names": vectors, "people": people, "blank": people * 0}
        monkeypatch.setattr("keras_caption.names.recognizer.stored_vectors", lambda: stored)
        own_vectors = np.array([axes[name] for name in own]) if own else None
        recognizer = Recognizer(list(map(own_name, own)), own_vectors, banned)
        image = [*cosines.values(), np.sqrt(1 - sum(value**2 for value in cosines.values()))]
        [indices] = recognizer(np.array([image], "f4")).indices.numpy()
        return [recognizer.names[index].name for index in indices if index != NONE]

    return recognize


@pytest.mark.parametrize(
    ("cosines", "expected"),
    [
        ({"stag beetle": 0.2, "ladybug": 0.15}, ["stag beetle"]),
        ({"stag beetle": 0.2, "ladybug": 0.2}, ["beetle"]),
        (dict.fromkeys([*BEETLES, "ant", "moth", "wasp", "bee", "mosquito"], 0.2), ["insect"]),
        ({"violin": 0.2, "toaster": 0.2, "canoe": 0.2}, []),
        ({"violin": 0.2, "toaster": 0.201}, ["toaster", "violin"]),
        ({"person": 0.2, "violin": 0.15}, []),
        ({"person": 0.19, "violin": 0.2}, ["violin"]),
        ({"person": 0.19, "gorilla": 0.2}, []),
        ({"person": 0.19, "mannequin": 0.2}, []),
        ({"person": 0.15, "gorilla": 0.2}, ["gorilla"]),
        ({"cat": 0.2, "line drawing": 0.19}, ["line drawing"]),
        ({"chart": 0.201, "map": 0.2, "diagram": 0.2, "ruler": 0.2}, ["chart"]),
    ],
)
def test_it_says_as_much_as_it_is_sure_of(cosines, expected, recognized):
    assert recognized(cosines) == expected


def test_a_banned_name_gives_way_to_its_parent(recognized):
    assert recognized({"ladybug": 0.2}, banned={"ladybugs"}) == ["beetle"]
    assert recognized({"stag beetle": 0.2}, banned={"beetle"}) == ["insect"]


def test_an_own_name_comes_first_but_only_where_it_fits(recognized):
    assert recognized({"violin": 0.211, "my fiddle": 0.2}, ["my fiddle"]) == ["my fiddle", "violin"]
    assert recognized({"violin": 0.2, "my fiddle": 0.15}, ["my fiddle"]) == ["violin"]


def test_the_stored_vectors_belong_to_the_list():
    stored, recognizer = stored_vectors(), Recognizer()
    assert stored["names"].shape == (len(PLACES), 768)
    np.testing.assert_allclose(np.linalg.norm(stored["names"], axis=1), 1, atol=2e-3)
    for name, kin in [("violin", "viola"), ("llama", "alpaca"), ("bar chart", "histogram")]:
        nearest = np.argsort(-stored["names"] @ stored["names"][PLACES[name]])[:6]
        assert PLACES[kin] in nearest
    [[index, _]] = recognizer(stored["blank"].mean(axis=0, keepdims=True)).indices.numpy()
    assert recognizer.names[index].name == "blank image"
