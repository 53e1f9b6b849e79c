"""Comparing what is finished already: made-up run folders and results files."""

import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from scipy import stats

import keras_caption as kc
from keras_caption.cli import main
from keras_caption.comparison.folder import write_comparison
from keras_caption.comparison.outcomes import outcome_of_run
from keras_caption.comparison.verdicts import judge
from keras_caption.errors import StorageError
from keras_caption.progress import CaptionWarning

pytestmark = pytest.mark.filterwarnings("ignore::keras_caption.progress.CaptionWarning")


@pytest.fixture
def pair(make_run):
    return [make_run("a", "transformer"), make_run("b", "lstnet")]


@pytest.fixture
def annotations(dataset):
    rows = (f"{e.file_name},{e.captions[0]},{e.split}\n" for e in dataset.examples)
    Path("captions.csv").write_text("image,caption,split\n" + "".join(rows))
    return "captions.csv"


def names_and_seeds(comparison):
    return {variant["name"]: variant["seeds"] for variant in comparison.summary["variants"]}


def test_seeds_are_grouped_and_only_a_real_gap_is_called(make_run):
    skills = {"plain": 0.2, "twin": 0.2, "good": 0.9}
    runs = [make_run(f"{m}{seed}", m, seed, skills[m]) for seed in range(3) for m in skills]
    comparison = kc.compare(runs, baseline="plain")
    summary = comparison.summary
    assert names_and_seeds(comparison) == {name: [0, 1, 2] for name in skills}
    assert [(pair["variant"], pair["verdict"]) for pair in summary["differences"]] == [
        ("twin", "no detectable difference"),
        ("good", "better"),
    ]
    assert "'good' is better than 'plain'" in summary["conclusion"]
    assert "in 1 of the 2 pairs" in summary["conclusion"]
    assert json.loads((comparison.path / "comparison.json").read_bytes()) == summary

    values = [run.metrics["test"]["scores"]["BLEU-4"] for run in runs[::3]]
    spread = summary["variants"][0]["scores"]["BLEU-4"]
    assert [spread["mean"], spread["std"]] == pytest.approx(
        [np.mean(values), np.std(values, ddof=1)]
    )
    assert summary["variants"][0]["training_seconds"] == 61


def test_t_tests_pair_images_by_id_and_equal_scipys(pair):
    old, new = ([image["scores"]["ROUGE-L"] for image in run.details["test"]] for run in pair)
    pair[1].write("details.json", {"test": pair[1].details["test"][::-1]})
    details = pair[0].details["test"]
    details[0]["scores"]["ROUGE-L"] = old[0] = -50
    pair[0].write("details.json", {"test": details})
    (test,) = (test for test in kc.compare(pair).summary["t_tests"] if test["metric"] == "ROUGE-L")
    assert (test["statistic"], test["pvalue"]) == pytest.approx(tuple(stats.ttest_rel(new, old)))


def test_one_seed_cannot_tell_however_wide_the_gap(make_run):
    summary = kc.compare([make_run("a", "a", skill=0.1), make_run("b", "b", skill=0.9)]).summary
    assert all(test["pvalue"] < 0.001 for test in summary["t_tests"])
    assert summary["differences"][0]["low"] is None
    assert "cannot tell" in summary["conclusion"]


def test_two_seeds_of_one_recipe_are_one_variant(make_run):
    other_machine = {"runtime.xla": True, "data.source": "/elsewhere"}
    comparison = kc.compare([make_run("a"), make_run("b", seed=1, settings=other_machine)])
    assert names_and_seeds(comparison) == {"lstnet": [0, 1]}
    assert comparison.summary["differences"] == comparison.summary["t_tests"] == []


def test_variants_of_one_model_are_named_by_folder_or_label(make_run):
    make_run("study/lr=1/seed-0", settings={"scst.learning_rate": 1})
    make_run("study/lr=1/seed-1", seed=1, settings={"scst.learning_rate": 1})
    make_run("study/resnet/seed-0", features="resnet")
    make_run("study/siglip/seed-0", features="siglip")
    (make_run("study/siglip/seed-1", seed=1).path / "metrics.json").unlink()
    with pytest.warns(CaptionWarning, match="seed-1 is not finished"):
        comparison = kc.compare("study")
    assert names_and_seeds(comparison) == {"lr=1": [0, 1], "resnet": [0], "siglip": [0]}
    assert any("different features" in note for note in comparison.summary["notes"])
    labelled = kc.compare(["rate=1=study/lr=1", "study/resnet"])
    assert names_and_seeds(labelled) == {"rate=1": [0, 1], "lstnet": [0]}


def test_validation_is_compared_on_request_or_for_want_of_test(pair, make_run):
    assert kc.compare(pair).summary["split"] == "test"
    assert kc.compare(pair, split="val").summary["split"] == "val"
    with pytest.warns(CaptionWarning, match="c has no test scores"):
        assert kc.compare([*pair, make_run("c", "c", splits=["val"])]).summary["split"] == "val"


def test_spice_categories_are_shown_and_a_missing_score_is_not_zero(pair):
    metrics = pair[0].metrics
    metrics["test"]["scores"]["SPICE"] = 22.6
    metrics["test"]["spice_categories"] = {"Color": 12.93, "Size": None}
    pair[0].write("metrics.json", metrics)
    comparison = kc.compare(pair)
    assert comparison.summary["variants"][1]["scores"]["SPICE"] is None
    assert "| transformer | 12.9  |\n| lstnet      | n/a   |" in str(comparison)


def test_spice_categories_get_p_values_on_the_images_that_have_them(pair):
    colors = np.random.default_rng(0).random((2, 9))
    for run, values in zip(pair, colors, strict=True):
        details = run.details["test"]
        for image, value in zip(details[5:], values, strict=False):
            image["scores"]["SPICE Color"] = value
        run.write("details.json", {"test": details})
    table = str(kc.compare(pair)).partition("SPICE's subcategories: p-values.")[2]
    assert f"| lstnet  | transformer | {stats.ttest_rel(*colors).pvalue:.2g} " in table


@pytest.mark.parametrize("says", ["a dog1 sees", "nothing known"])
def test_collapsed_models_are_called_so(make_run, says):
    runs = [make_run(f"{m}{seed}", m, seed, says=says) for m in "ab" for seed in range(2)]
    comparison = kc.compare(runs)
    assert comparison.summary["conclusion"].startswith("Every variant collapsed")
    assert "no detectable difference" not in str(comparison)
    assert "one seed" not in comparison.summary["conclusion"]
    healthy = [make_run(f"c{seed}", "c", seed, skill=0.9) for seed in range(2)]
    conclusion = kc.compare([*runs, *healthy]).summary["conclusion"]
    assert conclusion.startswith("'a' and 'b' collapsed")
    assert "'c' is better than 'a'" in conclusion


@pytest.mark.parametrize(
    ("recorded", "limit", "cause"),
    [
        ({"official_splits": True, "limited": True}, 60, "Only a subset"),
        ({"official_splits": False}, 60, "Only a subset"),  # As release 0.1.0 wrote it.
        ({"official_splits": False}, None, "The split is automatic"),
    ],
)
def test_a_subset_is_not_called_a_made_split(make_run, recorded, limit, cause):
    run = make_run("a", settings={"data.limit": limit})
    metrics = run.metrics
    del metrics["test"]["limited"], metrics["test"]["tokens"]
    run.write("metrics.json", metrics | {"test": metrics["test"] | recorded})
    (note,) = (note for note in kc.compare(run).summary["notes"] if "published" in note)
    assert note.startswith(cause)


def test_the_tables_say_which_tokens_were_scored(pair, make_run, annotations):
    by_characters = make_run("c", "c", mode="characters")
    assert "others by characters" in str(kc.compare([pair[0], by_characters]))
    fast = {"scoring.metrics": ["CIDEr"]}
    for subjects, chosen in [(["c"], {}), ([], {"text.mode": "characters"})]:
        result = kc.compare(
            [*subjects, "a/predictions.json"], data=annotations, settings=fast | chosen
        )
        assert "60 images, by characters)" in str(result)


def test_results_files_and_runs_compare_without_tensorflow(pair, annotations):
    subjects = ["a", "theirs=a/predictions.json", "theirs=b/predictions.json"]
    flags = ["--data", annotations, "--set", "scoring.metrics=[CIDEr]", "--out", "out"]
    script = (
        "import sys; from keras_caption.cli import main; "
        f"assert main({['compare', *subjects, *flags]}) == 0; "
        "assert 'tensorflow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    _, theirs = json.loads(Path("out/comparison.json").read_bytes())["variants"]
    assert theirs["parameters"] is None
    expected = [run.metrics["test"]["scores"]["CIDEr"] for run in pair]
    assert theirs["scores"]["CIDEr"]["values"] == pytest.approx(expected)
    assert "theirs" in Path("out/report.html").read_text(encoding="utf-8")
    assert kc.compare(pair, out="out").path == Path("out")  # It knows that page for its own.


def test_failed_images_are_named_with_status_1(pair, make_run, capsys):
    make_run("c", "c", failures={"7": "Cannot read 7.jpg."})
    assert main(["compare", "a", "b"]) == 0
    assert main(["compare", "a", "c"]) == 1
    assert "error: Cannot read 7.jpg." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Give one of these"),
        ("a --models lstnet", "Give one of these"),
        ("--models lstnet lstnet", "named twice"),
        ("--models lstnet --seeds 0", "'seeds' cannot be 0"),
        ("lstnet-tabel-8", "Did you mean 'lstnet-table-8'"),
        ("a lstnet-table-8", "Give it alone"),
        ("a b --seeds 2", "'seeds' cannot be set"),
        ("a b --set text.mode=words", "'text' cannot be set"),
        ("a b/predictions.json --set scoring.test=false", "'scoring.test' cannot be set"),
        ("a b --baseline lstm", "not a variant"),
        ("a b/../a", "given twice"),
        ("a copy", "same recipe and seed"),
        ("x=a x=b", "differ in more than the seed"),
        ("x=a x=b/predictions.json", "mixes run folders and results files"),
        ("a b/predictions.json", "with --data"),
        ("a fewer", "different data or splits: 20 images"),
        ("a other-training", "their train annotations differ"),
        (
            "a b/predictions.json --data changed.csv --set scoring.metrics=[CIDEr]",
            "references for test0",
        ),
        ("a untested --split test", "untested has no test scores"),
        ("a unfinished", "not a finished run"),
        ("a empty", "holds no finished runs"),
        ("a b --out a --overwrite", "is a run folder"),
    ],
)
def test_refusals(pair, make_run, annotations, capsys, arguments, message):
    shutil.copytree("a", "copy")
    make_run("fewer", "c", images=40)
    make_run("other-training", "c", train="other")
    make_run("untested", "c", splits=["val"])
    (make_run("unfinished", "c").path / "metrics.json").unlink()
    Path("empty").mkdir()
    Path("changed.csv").write_text(Path(annotations).read_text().replace("dog0", "fox"))
    assert main(["compare", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
    assert not Path("runs").exists()


OUR_NAMES = ["report.html", *(f"comparison.{kind}" for kind in ("json", "md", "csv", "tex"))]
NAMES = [*OUR_NAMES, "config.yaml", "metrics.json", "notes.txt", ".draft-1", "lstnet", "seed-0"]
LOOKALIKES = [b"", b'{"format_version": 1, "variants": []}', b"<!doctype html>", b"# Scores\n"]
foreign_files = st.dictionaries(
    st.lists(st.sampled_from(NAMES), min_size=1, max_size=3).map("/".join),
    st.binary() | st.sampled_from(LOOKALIKES),
    max_size=4,
)


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(foreign_files, st.booleans())
@example({"report.html": b"mine"}, True)
@example({"comparison.json": b"{}"}, False)
def test_foreign_files_are_never_changed(pair, files, is_compared_before):
    out = Path(tempfile.mkdtemp(dir="."))
    if is_compared_before:
        kc.compare(pair, out=out)
    placed = {}
    for name, content in files.items():
        with contextlib.suppress(OSError):  # One name may be a file where another needs a folder.
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (out / name).write_bytes(content)
            placed[name] = content
    is_in_the_way = any(name.partition("/")[0] in OUR_NAMES for name in placed)
    for flags in ([], ["--overwrite"]):
        assert main(["compare", "a", "b", "--out", str(out), *flags]) == 2 * is_in_the_way
        assert {name: (out / name).read_bytes() for name in placed} == placed


def test_figures_follow_the_comparison_and_spare_the_users(pair, annotations, with_figure_files):
    Path("out/figures").mkdir(parents=True)
    Path("out/figures/curves.pdf").write_text("mine")
    with pytest.warns(CaptionWarning, match="curves.pdf was not drawn"):
        kc.compare(pair, out="out")
    assert len(list(Path("out/figures").iterdir())) == 6
    fast = {"scoring.metrics": ["CIDEr"]}
    kc.compare("a/predictions.json", data=annotations, settings=fast, out="out", overwrite=True)
    starts = {path.name: path.read_bytes()[:4] for path in Path("out/figures").iterdir()}
    assert starts == {"curves.pdf": b"mine", "scores.pdf": b"%PDF", "scores.png": b"\x89PNG"}


def test_the_default_folder_avoids_a_foreign_link(pair):
    report = kc.compare(pair).report_path
    report.unlink()
    report.symlink_to("nowhere")
    assert kc.compare(pair).path == Path("runs/comparison-2")
    assert report.is_symlink()


def test_a_comparison_replaces_its_own_files_but_not_anothers(pair, make_run):
    others = [make_run("c", "c"), make_run("d", "d")]
    folder = kc.compare(pair).path
    assert kc.compare(others).path == Path("runs/comparison-2")
    with pytest.raises(StorageError, match="does not come from these runs"):
        kc.compare(others, out=folder)
    assert kc.compare([*pair, make_run("b1", seed=1)]).path == folder
    assert list(names_and_seeds(kc.compare(others, out=folder, overwrite=True))) == ["c", "d"]


def test_a_moved_comparison_is_still_its_own(make_run):
    kc.compare([make_run("old/a/seed-0", "a"), make_run("old/b/seed-0", "b")], out="old")
    Path("old").rename("new")
    (source,) = kc.compare("new", out="new").summary["variants"][0]["runs"]
    assert Path(source) == Path("new/a/seed-0").absolute()


def test_bleu_is_tested_by_a_bootstrap_of_the_corpus_score(make_run):
    runs = [make_run("a", skill=0.5), make_run("b", "transformer", skill=0.6)]
    tests = {test["metric"]: test for test in kc.compare(runs).summary["t_tests"]}
    details = [run.details["test"] for run in runs]

    def gap(drawn):
        scores = [
            kc.score(
                {n: images[i]["caption"] for n, i in enumerate(drawn)},
                {n: images[i]["references"] for n, i in enumerate(drawn)},
                metrics=["BLEU-2"],
            )["BLEU-2"]
            for images in details
        ]
        return abs(scores[0] - scores[1])

    count = len(details[0])
    gaps = np.array(list(map(gap, np.random.default_rng(1).integers(count, size=(300, count)))))
    expected = np.mean(gaps - gaps.mean() > gap(range(count)))
    assert tests["BLEU-2"]["pvalue"] == pytest.approx(expected, abs=0.05)
    assert 0.02 < expected < 0.5 and tests["BLEU-2"]["statistic"] is None


def test_loss_and_accuracy_do_not_depend_on_the_epoch_that_cider_kept(pair):
    columns = ("stage", "epoch", "loss", "accuracy", "val_loss", "val_accuracy", "val_cider")
    epochs = [
        ("cross_entropy", 1, 3.0, 30.0, 3.2, 29.0, 50.0),
        ("cross_entropy", 2, 2.5, 35.0, 3.1, 31.0, 40.0),
        ("cross_entropy", 3, 2.0, 40.0, 3.3, 32.0, 45.0),
        ("scst", 1, -0.1, None, 3.0, 33.0, 48.0),
    ]
    pair[0].write_history([dict(zip(columns, epoch, strict=True)) for epoch in epochs])
    fit = kc.compare(pair).summary["variants"][0]["fit"]
    means = {column: spread["mean"] for column, spread in fit.items()}
    assert means == {"loss": 2.0, "accuracy": 40.0, "val_loss": 3.1, "val_accuracy": 32.0}


@pytest.mark.parametrize(
    ("settings", "checksum", "tested"),
    [
        ({"architecture.dropout": 0.3}, None, ["loss", "accuracy", "val_loss", "val_accuracy"]),
        ({"cross_entropy.label_smoothing": 0.3}, None, ["accuracy", "val_loss", "val_accuracy"]),
        ({"text.min_count": 50}, None, []),
        ({"data.limit.train": 30}, "fewer captions", []),
    ],
)
def test_losses_are_tested_only_where_they_mean_the_same(make_run, settings, checksum, tested):
    runs = [make_run(f"a/{seed}", seed=seed) for seed in range(2)]
    runs += [make_run(f"b/{n}", seed=n, settings=settings, train=checksum) for n in range(2)]
    summary = kc.compare(runs).summary
    assert [pair["metric"] for pair in summary["fit_differences"]] == tested
    assert any("not tested" in note for note in summary["notes"]) == (len(tested) < 4)


def test_every_format_has_loss_accuracy_published_scores_and_the_setup(make_run):
    limited = {"data.limit": 60, "features.backbone": "resnet50", "data.split_lists": "/a/coco6k"}
    runs = {
        name: [
            make_run(f"{name}/{seed}", name, seed, settings=limited, train_images=60)
            for seed in range(3)
        ]
        for name in ("transformer", "lstnet")
    }
    losses = {"transformer": [2.50, 2.62, 2.41], "lstnet": [2.40, 2.51, 2.32]}
    for name, seeds in runs.items():
        for run, loss in zip(seeds, losses[name], strict=True):
            run.write_history([run.history[0] | {"val_loss": loss}])
    variants = {name: [outcome_of_run(run, "test") for run in runs[name]] for name in runs}
    published = {"transformer": {"CIDEr": 131.3}, "lstnet": {"CIDEr": 134.8}}
    summary = judge("Both", variants, None, published, "paper-coco")

    [pair] = (pair for pair in summary["fit_differences"] if pair["metric"] == "val_loss")
    interval = stats.ttest_rel(losses["lstnet"], losses["transformer"]).confidence_interval()
    assert (pair["low"], pair["high"]) == pytest.approx(tuple(interval))
    assert pair["verdict"] == "better"
    assert (
        "On validation loss, 'lstnet' is better than 'transformer' by 0.100."
        in (summary["conclusion"])
    )
    folder = write_comparison(Path("out"), summary, runs).path
    for name in ("comparison.md", "comparison.tex", "comparison.csv", "report.html"):
        text = (folder / name).read_text("utf-8")
        assert "Split lists: coco6k" in text, name
        for shown in ("134.8", "2.51", "paper-coco", "resnet50", "Training images: 60"):
            assert shown in text, (name, shown)
