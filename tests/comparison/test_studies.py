"""Study files and the papers' recipes, without training."""

from pathlib import Path

import pytest

from keras_caption.comparison.study import (
    STUDIES,
    find_study,
    folder_name,
    read_study,
    study_of_models,
)
from keras_caption.comparison.sweep import resolve_variants, resumed_variants
from keras_caption.errors import CaptionError
from keras_caption.experiments.run_folder import Run
from keras_caption.progress import CaptionWarning
from keras_caption.recipes.resolving import list_recipes
from keras_caption.training.stage import learning_rates
from tests.tiny import recipe_of

# For each study: its rows in the paper, the options that they vary, and what they all have.
TABLES = {
    "lstnet-table-4": (8, {"lsa", "lsa_branches"}, {"fusion": "none"}),
    "lstnet-table-5": (3, {"lsa_arrangement"}, {"lsa": True, "fusion": "none"}),
    "lstnet-table-6": (5, {"shift_distance"}, {"lsa": True, "fusion": "lsf"}),
    "lstnet-table-7": (5, {"fusion_weight"}, {"lsa": True, "fusion": "lsf"}),
    "lstnet-table-8": (4, {"lsa", "fusion"}, {}),
    "lstnet-table-9": (6, {"fusion"}, {"lsa": False}),
    "lstnet-table-10": (7, {"pooled_grid"}, {"lsa": True, "fusion": "lsf"}),
    "lstnet-table-11": (2, {"lsa", "fusion"}, {}),
    "merge-figures-2-3": (3, {"placement"}, {}),
    "lstnet-flickr8k": (2, {"lsa", "fusion"}, {}),
    "lstnet-coco6k": (4, {"lsa", "fusion"}, {}),
    "lstnet-coco48k": (5, {"lsa", "fusion", "pooled_grid"}, {"lsa": True, "fusion": "lsf"}),
    "lstnet-forms": (3, {"lsa_depthwise", "lsa_single_channel"}, {"lsa": True}),
    "merge-flickr8k": (3, {"placement"}, {}),
}


def written(text, name="study.yaml", encoding="utf-8"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(text.encode(encoding))
    return read_study(Path(name))


@pytest.mark.parametrize("name", sorted({*list_recipes(STUDIES)} - {"backbones-coco1k"}))
@pytest.mark.parametrize("scale", ["demo", "flickr8k", "paper"])
def test_a_study_varies_what_its_table_does_and_nothing_else(name, scale):
    rows, varied, common = TABLES[name]
    study, changes = read_study(find_study(name)), {"data": scale}
    if scale == "paper":
        config = "paper-merge" if name.startswith("merge") else "paper-coco"
        study = study.model_copy(update={"config": config})
        changes = {"data": "coco.json", "features.backbone": None, "features.file": "grids.hdf5"}
    first, *others = resolve_variants(study, changes).values()
    assert len(others) + 1 == rows
    assert common.items() <= first.architecture.items()
    assert varied == {
        key
        for other in others
        for key in other.architecture
        if other.architecture[key] != first.architecture[key]
    }
    rest = {"model", "architecture"}
    assert all(other.model_dump(exclude=rest) == first.model_dump(exclude=rest) for other in others)


def test_the_study_of_backbones_varies_the_features_alone():
    recipes = resolve_variants(read_study(find_study("backbones-coco1k")), {}).values()
    assert len({recipe.features.model_dump_json() for recipe in recipes}) == len(recipes) > 1
    assert len({recipe.model_dump_json(exclude={"features"}) for recipe in recipes}) == 1


@pytest.mark.parametrize("name", ["paper-coco", "paper-flickr8k", "paper-flickr30k"])
def test_lstnet_recipes_follow_the_papers_calendar(name):
    recipe = recipe_of(name, {})
    rates = [*learning_rates(recipe.cross_entropy, 1), *learning_rates(recipe.scst, 1)]
    starts = {1: 2.5e-5, 2: 5e-5, 3: 7.5e-5, 4: 1e-4, 10: 2e-5, 12: 4e-6}
    starts |= {19: 5e-6, 35: 2.5e-6, 40: 5e-7, 45: 2.5e-7, 50: 5e-8}
    expected = [starts[max(n for n in starts if n <= epoch)] for epoch in range(1, 61)]
    assert rates == pytest.approx(expected)
    assert (5 * recipe.cross_entropy.batch_size, 5 * recipe.scst.batch_size) == (50, 100)
    assert not recipe.architecture["lsa_depthwise"]
    assert not recipe.cross_entropy.label_smoothing


def test_the_merge_recipe_has_none_of_the_laptop_defaults():
    recipe = recipe_of("paper-merge", {})
    assert recipe.cross_entropy.optimizer == "rmsprop"
    assert learning_rates(recipe.cross_entropy, 1) == pytest.approx(1e-3)
    assert (recipe.scst.epochs, recipe.architecture["dropout"], recipe.text.min_count) == (0, 0, 1)


def test_values_are_layered_as_config_shared_given_and_own():
    Path("ideas").mkdir()
    Path("ideas/base.yaml").write_text("scst: {epochs: 1, count: 2, patience: 1, batch_size: 1}")
    study = written(
        "config: base.yaml\n"
        "shared: {scst: {count: 3, patience: 3, batch_size: 3}}\n"
        "variants:\n  plain:\n  large: {scst.batch_size: 5}\n  other: {config: paper-coco}",
        "ideas/study.yaml",
    )
    recipes = resolve_variants(study, {"scst.patience": 4, "scst.batch_size": 4})
    stage = recipes["large"].scst
    assert (stage.epochs, stage.count, stage.patience, stage.batch_size) == (1, 3, 4, 5)
    assert (recipes["other"].scst.epochs, recipes["other"].scst.count) == (42, 3)


def test_a_comparison_goes_on_with_the_defaults_that_it_was_started_with():
    study = written(
        "variants:\n  begun: {model: transformer}\n  waiting: {model: lstnet}\n"
        "  wide: {model: lstnet, architecture.hidden_width: 96}\n  merge: {model: merge-lstm}"
    )
    changes = {"data": "flickr8k", "cross_entropy.epochs": 5}
    today = resolve_variants(study, changes)
    assert resumed_variants(study, changes, today, Path("out")) == today

    earlier = {"architecture.hidden_width": 40, "scst.epochs": 17, "cross_entropy.epochs": 4}
    earlier |= {"model": "transformer", "data": "flickr8k", "seed": 1, "scoring.test": False}
    Run("out/begun/seed-1").start(recipe_of(None, earlier), {"train checksum": ""}, {})
    with pytest.warns(CaptionWarning) as caught:
        recipes = resumed_variants(study, changes, today, Path("out"))
    assert {
        name: (recipe.architecture.get("hidden_width"), recipe.scst.epochs)
        for name, recipe in recipes.items()
        if recipe != today[name]
    } == {"begun": (40, 17), "waiting": (40, 17), "wide": (96, 17)}
    assert {(r.cross_entropy.epochs, r.seed, r.scoring.test) for r in recipes.values()} == {
        (5, 0, True)
    }
    assert [str(warning.message).split()[0] for warning in caught] == [
        "'begun'",
        "'waiting'",
        "'wide'",
    ]
    assert str(caught[2].message).endswith("not today's defaults: scst.epochs=17.")


def test_a_value_that_every_variant_overrides_is_pointed_out():
    with pytest.warns(CaptionWarning, match="architecture.fusion_weight"):
        resolve_variants(
            read_study(find_study("lstnet-table-7")), {"architecture.fusion_weight": 1}
        )


def test_models_share_a_backbone_unless_they_choose_one():
    def backbones(study):
        recipes = resolve_variants(study, {"data": "flickr8k"})
        return [recipe.features.backbone for recipe in recipes.values()]

    assert backbones(study_of_models(["merge-lstm", "lstnet"])) == ["resnet50", "resnet50"]
    chosen = written("variants: {a: {}, b: {features.backbone: resnet50}}")
    assert backbones(chosen) == ["siglip", "resnet50"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_study_reads_as_people_save_it(encoding):
    text = "title: Café # Mine\r\nshared:\r\nbaseline: 0.1\r\nvariants:\r\n  0.1:\r\n  no:\r\n"
    study = written(text, encoding=encoding)
    assert (study.title, study.baseline, list(study.variants)) == ("Café", "0.1", ["0.1", "no"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: lstnet", "give it as --config"),
        ("variants: [lstnet, transformer]", "'variants' must hold key: value pairs"),
        ("variants: {a: lstnet}", "'variants.a' must hold key: value pairs"),
        ("variants: {a: }\nseed: 3", "Did you mean 'seeds'"),
        ("variants: {a: }\nseeds: 0", "'seeds' cannot be 0"),
        ("variants: {plain: }\nbaseline: plane", "Did you mean 'plain'"),
        ("variants: {A+B: , a&b: }", "would share the folder a-b"),
        ("variants: {a: {config: absent}}", "no recipe 'absent'"),
        ("variants: {a: }\nformat_version: 2", "Upgrade"),
    ],
)
def test_a_faulty_study_is_refused_by_name(text, message):
    with pytest.raises(CaptionError, match=f"study.yaml.*{message}"):
        written(text)


def test_a_variants_folder_stays_inside_the_comparison():
    names = ["../../up", "/", "report.html", "λ = 0.1"]
    assert list(map(folder_name, names)) == ["up", "variant", "report-html", "λ-0-1"]
