"""Training on several data sets at once, in styles, and on text alone."""

import shutil

import pytest

import keras_caption as kc
from keras_caption.errors import CaptionError
from keras_caption.experiments.sources import training_examples
from keras_caption.recipes.recipe import Source
from tests import tiny

STYLED = tiny.NO_SCST | {"cross_entropy.epochs": 12, "data.style": "plain"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    tiny.copy_of_demo(folder / "shop", lambda _: ["for sale now"])
    (folder / "verse.txt").write_text("O lonely shape!\r\n\r\nO lonely shape.\r\n")
    return folder


def sources(folder):
    return [
        {"source": str(folder / "shop"), "style": "shop", "weight": 0.5},
        {"source": str(folder / "verse.txt"), "lines": True, "style": "verse", "weight": 0.5},
    ]


@pytest.fixture(scope="module")
def run(folder):
    scst = {"scst": {"epochs": 1, "candidates": "sample", "temperature": 0.5, "dropout": False}}
    return tiny.experiment(folder / "run", STYLED | scst | {"sources": sources(folder)}).run()


@pytest.fixture(scope="module")
def picture():
    return kc.load_dataset("demo").split("test")[0].path


def test_a_users_own_model_learns_each_sources_style(run, picture, capsys):
    captioner = run.captioner()
    assert captioner.styles == ("plain", "shop", "verse")
    assert captioner.caption(picture, style="shop") == "for sale now"
    assert captioner.attention(picture, style="verse").caption == "o lonely shape"
    assert not {"sale", "lonely"} & set(captioner.caption(picture).split())
    flags = ["--style", "shop", "--prefix", "For", "--ban", "now", "--max-length", 2]
    _, out, _ = tiny.command(capsys, "caption", picture, "--model", run.path, *flags)
    assert out == f"{picture}\tfor sale\n"


def test_fine_tuning_goes_on_in_the_saved_style_or_adds_one(run, tmp_path):
    parent = run.captioner()
    for style, styles in [
        (None, ("plain", "shop", "verse")),
        ("new", (*parent.vocabulary.styles, "new")),
    ]:
        tuning = tiny.experiment(tmp_path, {"data.style": style}, data="demo", init_from=run.path)
        child = tuning.create_model().model_spec
        assert (child.vocabulary.styles, child.decoding.style) == (styles, style or "plain")


def test_a_source_may_move_before_resuming_but_not_change(run, folder, tmp_path):
    moved = shutil.copytree(folder, tmp_path / "moved")

    def resume(listed):
        return kc.Experiment(out=moved / "run", resume=True, settings={"sources": listed}).run()

    assert resume(sources(moved)).metrics == run.metrics
    shop, verse = sources(moved)
    with pytest.raises(CaptionError, match=r"sources\.0\.weight was 0\.5 and is now 2"):
        resume([shop | {"weight": 2}, verse])
    (moved / "verse.txt").write_text("Another line")
    with pytest.raises(CaptionError, match=r"sources\.1 checksum"):
        resume([shop, verse])


def test_what_the_main_data_holds_out_is_not_trained_on(tmp_path):
    demo = kc.load_dataset("demo")
    held_out, namesake = demo.split("val")[0], demo.split("test")[0]
    rows = [
        (f"all/{held_out.file_name}", held_out.captions[0].upper(), "train"),
        (f"all/{held_out.file_name}", "leaked", "train"),
        (namesake.file_name, "another image by that name", "train"),
        ("v.png", "its own validation caption", "val"),
    ]
    source = {"source": str(tiny.write_table(tmp_path, rows)), "text_only": True}
    vocabulary = tiny.experiment(tmp_path / "run", {"sources": [source]}).vocabulary
    assert {"another", "validation", "leaked"} & set(vocabulary.words) == {"another"}
    assert vocabulary.styles == ()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sources": [{"source": "demo", "wieght": 2}]}, "sources.0.wieght.*weight"),
        ({"sources": [{"weight": 2}]}, "sources.0.source' is missing"),
        ({"sources": [{"source": "a.txt", "lines": True, "images": "."}]}, "takes no images"),
        ({"sources": [{"source": "a.txt", "lines": True, "delimiter": ","}]}, "no delimiter"),
        ({"sources": [{"source": "absent.txt", "lines": True}]}, "Cannot read .*absent.txt"),
        ({"decoding.style": "shop"}, "no style 'shop'"),
        ({"scst.candidates": "beam", "scst.temperature": 0.5}, "needs candidates: sample"),
    ],
)
def test_faults_are_named_before_any_work(tmp_path, settings, message):
    with pytest.raises(CaptionError, match=message):
        tiny.experiment(tmp_path / "run", settings).run()
    assert not (tmp_path / "run").exists()


def test_a_source_that_states_only_training_images_is_used_whole(tmp_path):
    table = tmp_path / "more.csv"
    table.write_text(
        "image,caption,split\n" + "".join(f"x{n}.jpg,a cat,train\n" for n in range(60))
    )
    source = Source(source=str(table), text_only=True)
    assert len(training_examples(source, kc.load_dataset("demo"), need_images=False)) == 60
