import gzip
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_caption import CaptionError, Experiment, Run
from keras_caption.errors import ConfigError
from keras_caption.recipes.resolving import parse_assignments
from keras_caption.recipes.yaml_files import dump_yaml, parse_yaml
from tests.tiny import recipe_of

RECIPE = """\
model: transformer
architecture:
  width: 32
cross_entropy:
  epochs: 10
  learning_rate: 0.0003
  milestones: {4: 0.0001}
scst:
  count_end: false
"""
AS_PEOPLE_SAVE_IT = {
    "bom": RECIPE.encode("utf-8-sig"),
    "crlf": RECIPE.replace("\n", "\r\n").encode(),
    "utf-16": RECIPE.encode("utf-16"),
    "windows-1252 comment": f"# café\n{RECIPE}".encode("cp1252"),
    "no-break spaces": RECIPE.replace("  ", "\u00a0\u00a0").encode(),
    "exponent": RECIPE.replace("0.0003", "3e-4").encode(),
    "leading zero": RECIPE.replace("10", "010").encode(),
    "quotes": RECIPE.replace("32", '"32"').replace("transformer", "'transformer'").encode(),
    "no for false": RECIPE.replace("false", "No").encode(),
    "dotted key": RECIPE.replace("scst:\n  ", "scst.").encode(),
    "empty section": f"---\n{RECIPE}decoding:\n  # beam_size: 2\n".encode(),
}


def resolved(tmp_path, content, changes=None):
    (tmp_path / "recipe.yaml").write_bytes(
        content.encode() if isinstance(content, str) else content
    )
    return recipe_of(tmp_path / "recipe.yaml", changes or {})


@pytest.mark.parametrize("form", AS_PEOPLE_SAVE_IT)
def test_a_recipe_reads_the_same_however_it_was_saved(tmp_path, form):
    assert resolved(tmp_path, AS_PEOPLE_SAVE_IT[form]) == resolved(tmp_path, RECIPE)


def test_flags_beat_the_file_which_beats_the_defaults(tmp_path):
    recipe = resolved(tmp_path, RECIPE, parse_assignments(["cross_entropy.epochs=2", "seed=5"]))
    assert (recipe.cross_entropy.epochs, recipe.seed) == (2, 5)
    assert (recipe.architecture["width"], recipe.cross_entropy.milestones) == (32, {4: 1e-4})
    assert (recipe.architecture["lsa"], recipe.architecture["hidden_width"]) == (False, 128)


def test_extends(tmp_path):
    (tmp_path / "base.yaml").write_text(f"extends: null\n{RECIPE}")
    recipe = resolved(tmp_path, "extends: base.yaml\narchitecture: {heads: 2}")
    assert [recipe.architecture[key] for key in ("width", "heads", "hidden_width")] == [32, 2, 2048]


@pytest.mark.parametrize(
    ("model", "data", "backbone"),
    [
        ("lstnet", "flickr8k", "siglip"),
        ("merge-lstm", "flickr8k", "resnet50"),
        (None, None, "patches"),
    ],
)
def test_default_backbones(model, data, backbone):
    assert Experiment(model, data).recipe.features.backbone == backbone


def test_a_runs_recipe_reruns_it(tmp_path):
    recipe = resolved(tmp_path, RECIPE, {"data.source": "1e5", "data.delimiter": "tab"})
    Run(tmp_path).write_recipe(recipe)
    assert Run(tmp_path).recipe == recipe == recipe_of(tmp_path / "config.yaml", {})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "cross_entropy: {lerning_rate: 1}",
            "'cross_entropy.lerning_rate'. Did you mean 'learning",
        ),
        ("sct: {epochs: 1}", "Did you mean 'scst'?"),
        ("architecture: {widht: 8}", "'architecture.widht'. Did you mean 'width'?"),
        ("architecture: {fusion: mean}", "'architecture.fusion' cannot be 'mean'"),
        ("model: lstnt", "Unknown model 'lstnt'. Did you mean 'lstnet'?"),
        ("scst:\n  learning_rate: 0,5", "'scst.learning_rate' cannot be '0,5'"),
        ("scst: {epochs: -1}", "'scst.epochs' cannot be -1"),
        ("scst: {count: 1}", "needs a count of 2 or more"),
        ("scst: 3", "'scst' must hold key: value pairs"),
        ("cross_entropy: {epochs: 0}", "init_from"),
        ("seed: 1\nseed: 2", "line 2 is not valid YAML: found duplicate key"),
        ("scst:\n\tepochs: 1", "spaces, not tabs"),
        ("seed: !!python/object/apply:os.getpid []", "not valid YAML"),
        ("", "is empty"),
        ("extends: recipe.yaml", "circle"),
        ("format_version: 9", "Upgrade"),
        ("seed: " + "[" * 5000, "nest"),
        ("features: {file: a.h5, grid: 3}", "features.grid is a backbone's setting"),
        ("features: {file: a.h5, precision: float16}", "a feature file is fixed"),
        ("seed: &a [*a]", "more than 100,000 values"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_recipe_names_its_fault(tmp_path, text, message):
    with pytest.raises(CaptionError, match=re.escape(message)):
        resolved(tmp_path, text)


def test_aliases_cannot_multiply():
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 10)]
    with pytest.raises(ConfigError, match="more than"):
        parse_yaml("\n".join(["a0: &a0 [x]", *levels]), "text")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [[*a{n}]]\n" for n in range(99)), "deeper"),
        (f"a: &a {'x' * 500_000}\nseed: [{'*a, ' * 3000}]", "1 MiB of text"),
    ],
    ids=["deep", "long"],
)
def test_aliases_count_as_if_spelled_out(text, message):
    with pytest.raises(ConfigError, match=message):
        parse_yaml(text, "text")


def test_a_gzipped_recipe_is_measured_unpacked(tmp_path):
    with pytest.raises(CaptionError, match=r"limit of 1,048,576 bytes|1 MiB"):
        resolved(tmp_path, gzip.compress(b"seed: 1\n#" + b"x" * 2**20))


@given(st.dictionaries(st.text(), st.none() | st.text() | st.integers(-9, 9) | st.floats(0, 1)))
def test_what_is_written_is_read_back(values):
    assert parse_yaml(dump_yaml(values), "text") == values


@given(st.text("ab1:-[]{}&*!?|>'\"#,. \n\t", max_size=30))
def test_any_text_is_values_or_our_own_error(text):
    try:
        parse_yaml(text, "the file")
    except ConfigError as error:
        assert "the file" in str(error)


@pytest.mark.parametrize("model", ["lstnet", "merge-lstm"])
def test_the_default_scst_is_the_stable_form(model):
    scst = recipe_of(None, {"model": model, "data": "flickr8k"}).scst
    assert (scst.candidates, scst.dropout, scst.bleu_weight) == ("weighted-beam", False, 0)
