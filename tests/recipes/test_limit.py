"""`data.limit` by split, in recipes, flags and sources."""

from pathlib import Path

import pytest

import keras_caption as kc
from keras_caption.errors import ConfigError
from keras_caption.experiments.sources import dataset_of, training_examples
from keras_caption.recipes.resolving import parse_assignments


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def recipe_of(*assignments, **arguments):
    return kc.Experiment("transformer", settings=parse_assignments(assignments), **arguments).recipe


@pytest.mark.parametrize(
    ("assignments", "expected"),
    [
        ([], {"val": 5}),
        (["data.limit.train=9"], {"train": 9, "val": 5}),
        (["data.limit={test: 2}", "data.limit.train=9"], {"train": 9, "val": 5, "test": 2}),
        (["data.limit=7"], 7),
        (["data.limit=7", "data.limit.test=null"], {"train": 7, "val": 7}),
        (["data.limit.val=null"], None),
    ],
)
def test_flags_go_over_a_recipes_limit(assignments, expected):
    Path("recipe.yaml").write_text("data: {limit: {val: 5}}")
    assert recipe_of(*assignments, config="recipe.yaml").data.limit == expected


def test_a_source_limits_its_training_split_alone():
    Path("lines.txt").write_text("a\nb\nc\nd\n")
    train = "limit: {train: 3}"
    recipe = recipe_of(
        f"sources=[{{source: demo, {train}}}, {{source: lines.txt, lines: true, {train}}}]"
    )
    main = dataset_of(recipe.data)
    assert [len(training_examples(source, main, False)) for source in recipe.sources] == [3, 3]
    with pytest.raises(ConfigError, match="only a source's training split"):
        recipe_of("sources=[{source: demo, limit: {val: 3}}]")
