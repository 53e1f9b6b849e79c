"""Variants that differ in `data.limit.train`."""

from pathlib import Path

import pytest

import keras_caption as kc
from keras_caption.comparison.study import Study
from keras_caption.comparison.sweep import resolve_variants
from keras_caption.errors import ConfigError, DataError
from tests import tiny

STUDY = """
seeds: 1
shared: {model: own}
variants:
  4: {data.limit.train: 4}
  8: {data: {limit: {train: 8}}}
  all:
"""


def test_a_limit_that_every_variant_replaces_is_named():
    study = Study(title="t", variants={n: {"data.limit.train": n} for n in (4, 8)})
    with pytest.warns(match="Every variant sets") as warned:
        recipes = resolve_variants(study, {"data.limit": 6})
    assert [str(w.message).split()[3] for w in warned] == ["data.limit.train"]
    assert recipes["4"].data.limit == {"train": 4, "val": 6, "test": 6}


def test_only_runs_with_other_limits_may_have_other_training_images(make_run):
    few = {"data.limit.train": 5}
    runs = [make_run("few", settings=few, train="few"), make_run("all", train="all")]
    assert list(kc.compare(runs).runs) == ["few", "all"]
    with pytest.raises(DataError, match="their train annotations differ"):
        kc.compare([*runs, make_run("other", "c", settings=few, train="other")])


@pytest.mark.filterwarnings("ignore::keras_caption.progress.CaptionWarning")
def test_a_learning_curve_trains_resumes_and_is_compared():
    data = tiny.copy_of_demo(Path("shapes"))
    settings = tiny.SETTINGS | tiny.QUICK | {"data.limit": {"val": 6}, "decoding.method": "greedy"}
    tiny.experiment("unused")  # Registers the model.
    Path("study.yaml").write_text(STUDY)
    result = kc.compare("study.yaml", data=data, settings=settings, out="out")
    runs = [run for (run,) in result.runs.values()]
    assert [run.read("inputs.json")["train images"] for run in runs] == [4, 8, 12]
    for run in runs:
        val, test = run.metrics["val"], run.metrics["test"]
        assert (val["images"], val["limited"]) == (6, True)
        assert (test["images"], test["limited"]) == (12, False)
    notes = " ".join(result.summary["notes"])
    assert "train on different images" in notes and "Only a subset" not in notes
    assert len(kc.compare(runs, out="again").runs) == 3

    resumed = kc.Experiment(out=runs[0].path, resume=True, settings={"data.limit.train": 4})
    assert resumed.run().recipe.data.limit == {"train": 4, "val": 6}
    with pytest.raises(ConfigError, match=r"data.limit was .*4.* and is now .*5"):
        kc.Experiment(out=runs[0].path, resume=True, settings={"data.limit.train": 5}).run()
