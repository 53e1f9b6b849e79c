import html
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest

from keras_caption.comparison.folder import report_of as comparison_report
from keras_caption.errors import StorageError
from keras_caption.experiments.run_folder import Run
from keras_caption.experiments.runner import write_run_report
from keras_caption.files import write_text
from keras_caption.recipes.recipe import Recipe
from keras_caption.recipes.resolving import merged
from keras_caption.reports import pages
from keras_caption.reports.curves import History, run_charts
from keras_caption.reports.gallery import choose_gallery
from keras_caption.settings import validated
from tests.reports import made_up


def text_of(path):
    body = path.read_text(encoding="utf-8").partition("<body>")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def report_of(run, captioner=None):
    write_run_report(run, captioner)
    return text_of(run.report_path)


def numbers(cards):
    return [int(next(iter(card.captions.values())).split()[-1]) for card in cards]


class TestRunReport:
    @pytest.fixture(autouse=True)
    def no_charts(self, monkeypatch):
        """They take most of the time, and are tested by themselves and in the browser."""
        monkeypatch.setattr(pages, "as_svg", lambda charts: {})

    def test_scores_say_what_they_are_of(self, tmp_path):
        text = report_of(made_up.finished_run(tmp_path), made_up.captioner())
        assert f"test 9 images beam 3 {'57.8 ' * 7}– 87.5% 9.4 2.5%" in text
        assert "No SPICE: the reason for test." in text
        assert "Test: Beware of a shape" in text
        assert "not comparable with published ones" in text
        assert "From the test split" in text
        assert "model: lstnet" in text

    def test_a_subset_and_the_tokens_are_named(self, tmp_path):
        run = made_up.finished_run(tmp_path)
        test = run.metrics["test"] | {"official_splits": True, "limited": True, "tokens": "words"}
        run.write("metrics.json", run.metrics | {"test": test})
        text = report_of(run, made_up.captioner(kinds=()))
        assert "Only a subset of the data" in text
        assert "Scores are ×100, by words." in text

    @pytest.mark.parametrize("changes", [{"has_test": False}, {"test": None}])
    def test_validation_stands_in_for_an_unscored_test_split(self, tmp_path, changes):
        text = report_of(made_up.finished_run(tmp_path, **changes), made_up.captioner())
        assert "From the validation split" in text
        assert "Best by CIDEr val a shape-8.png" in text

    def test_with_no_scores_nothing_is_ranked(self, tmp_path):
        text = report_of(made_up.finished_run(tmp_path, val=None, test=None), made_up.captioner())
        assert text.count("No references.") == 9
        assert "Best" not in text

    def test_with_no_pictures_the_model_is_not_needed(self, tmp_path):
        run = made_up.finished_run(tmp_path)
        (tmp_path / "picture.png").unlink()
        text = report_of(run)
        assert "Attention maps need the images" in text
        assert "CIDEr 65.8 test a shape 8 See test a shape." in text

    def test_a_model_with_no_maps_is_named_as_such(self, tmp_path):
        text = report_of(made_up.finished_run(tmp_path), made_up.captioner(kinds=()))
        assert "This model has no attention maps" in text

    def test_word_weights_are_a_triangle(self, tmp_path):
        text = report_of(made_up.finished_run(tmp_path), made_up.captioner(kinds=["words"]))
        assert "a 100 red 50 50 circle 33 33 33 (start) a red Recipe" in text

    @pytest.mark.parametrize(
        "folder", ["/home/ann/My Photos/", "/home/Änn, B/", "C:\\Users\\ann\\", "\\\\nas\\ann\\"]
    )
    def test_no_absolute_path_is_shown(self, tmp_path, folder):
        def attention(path, features):
            raise StorageError(f"Cannot read {folder}model.keras: see https://example.org/a/b.")

        run = made_up.finished_run(tmp_path, "/r/pics and/or")
        paths = {"data": {"source": f"{folder}dogs"}, "init_from": f"{folder}first.keras"}
        run.write_recipe(validated(Recipe, merged(run.recipe.model_dump(), paths)))
        text = report_of(run, SimpleNamespace(attention=attention))
        assert not re.search(r"home|Users|nas|\bann\b|Photos", text)
        assert "…/model.keras: see https://example.org/a/b." in text
        assert "…/dogs" in text and "See test /r/pics and/or." in text

    def test_an_unfinished_run_is_refused(self, tmp_path):
        with pytest.raises(StorageError, match="not a finished run"):
            write_run_report(Run(tmp_path))


@pytest.mark.parametrize(
    ("seeds", "expected"),
    [
        ((0, 1), ["57.1 ± 0.7", "new against old +4.00 better +1.25 to +6.75", "<0.001 t = 4.50"]),
        ((7,), ["57.1 57.1", "57.1 seed 7", "new against old +4.00 cannot tell –"]),
    ],
)
def test_comparison_report(tmp_path, seeds, expected):
    runs = {name: [made_up.finished_run(tmp_path / name, name)] for name in ("old", "new")}
    page = comparison_report(made_up.comparison("old", "new", seeds), runs)
    write_text(tmp_path / "page.html", page)
    text = text_of(tmp_path / "page.html")
    for part in [*expected, "old CIDEr 65.8 test old 8 new CIDEr 65.8 test new 8"]:
        assert part in text


def test_variants_with_no_runs_appear_in_the_tables_only(tmp_path):
    comparison = made_up.comparison("old", "new")
    for variant in comparison["variants"]:
        variant |= {"model": None, "parameters": None, "training_seconds": None}
    write_text(tmp_path / "page.html", comparison_report(comparison, {"old": [], "new": []}))
    text = text_of(tmp_path / "page.html")
    assert "new 57.1 57.1 – – 87.5%" in text
    assert "Curves" not in text


def test_gallery_ranks_only_images_with_references():
    groups = choose_gallery({"": made_up.details([5, None, 0, 9, 3, 7, 1])}).groups
    assert list(groups) == ["Random", "Best", "Worst"]
    assert (numbers(groups["Best"]), numbers(groups["Worst"])) == ([3, 5], [2, 6])


def test_gallery_of_several_models_takes_their_shared_images():
    first, second = made_up.details([9, 0, 1, 5, 99]), made_up.details([8, 1, 9, 4])
    groups = choose_gallery({"first": first, "second": second}).groups
    chosen = [numbers(groups[name]) for name in ("Best", "Worst", "Furthest apart")]
    assert chosen == [[0], [1], [2]]


def test_scst_has_a_reward_in_place_of_a_loss():
    history = History(made_up.HISTORY, made_up.HISTORY[-1])
    assert [row["stage"] for row in history.points("reward")] == ["scst"]
    assert [row["stage"] for row in history.points("loss")] == ["cross_entropy"] * 2


def test_only_what_was_measured_gets_a_chart():
    start = {"stage": "cross_entropy", "epoch": 0, "val_cider": 5.0, "val_loss": float("nan")}
    assert list(run_charts(History([start], start))) == ["CIDEr"]


def test_reports_need_neither_tensorflow_nor_pyplot():
    check = "assert not {'tensorflow', 'matplotlib.pyplot'} & set(sys.modules)"
    code = f"import sys, keras_caption.reports.pages, keras_caption.comparison.folder; {check}"
    subprocess.run([sys.executable, "-c", code], check=True)
