"""A decoding setting is obeyed or refused, in a recipe as in a call."""

import pytest
import yaml

from keras_caption.decoding.settings import with_method
from keras_caption.errors import ConfigError
from keras_caption.progress import CaptionWarning
from tests.tiny import recipe_of


@pytest.mark.parametrize(
    ("given", "method"),
    [
        ({"beam_size": 5}, "beam"),
        ({"temperature": 0.5}, "sample"),
        ({"temperature": 1}, "sample"),
        ({"top_k": 3, "beam_size": 1}, "sample"),
        ({"top_p": 0.9}, "sample"),
        ({"method": "greedy", "beam_size": 1, "top_k": 0}, "greedy"),
        ({"min_length": 3}, "greedy"),
    ],
)
def test_settings_choose_their_method_over_a_greedy_recipe(given, method, tmp_path):
    (tmp_path / "r.yaml").write_text(yaml.dump({"extends": "paper-merge", "decoding": given}))
    dotted = {f"decoding.{name}": value for name, value in given.items()}
    expected = recipe_of("paper-merge", {}).decoding.model_dump() | given | {"method": method}
    for recipe in (recipe_of("paper-merge", dotted), recipe_of(tmp_path / "r.yaml", {})):
        assert recipe.decoding.model_dump() == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"method": "greedy", "beam_size": 3}, "beam_size needs method beam, but method is greedy"),
        ({"method": "beam", "top_p": 0.5}, "top_p needs method sample"),
        ({"beam_size": 2, "top_k": 5}, "top_k needs method sample, but beam_size needs beam"),
        ({"method": "greedy", "n_best": 2}, "needs method beam or sample"),
    ],
)
def test_settings_that_no_method_obeys_are_refused(given, message):
    with pytest.raises(ConfigError, match=message):
        recipe_of(None, {"decoding": given})


def test_a_later_method_replaces_an_earlier_one_and_the_saved_recipe_still_runs():
    saved = recipe_of("paper-coco", {"decoding.method": "greedy"}).decoding.model_dump()
    with pytest.warns(CaptionWarning, match="beam_size has no effect"):
        assert with_method(saved) == saved | {"method": "greedy", "beam_size": 5}
