"""Figures for a paper, and their PDF and PNG files."""

import shutil
import subprocess
from pathlib import Path

import matplotlib
import pytest
from PIL import Image

from keras_caption.experiments.runner import write_run_report
from keras_caption.progress import CaptionWarning
from keras_caption.reports.attention import AttentionFolder
from keras_caption.reports.curves import History, comparison_curves
from keras_caption.reports.figure_files import write_figure, write_figures
from keras_caption.reports.figures import PaperFigure
from keras_caption.reports.score_chart import comparison_scores
from tests.reports import made_up

needs_poppler = pytest.mark.skipif(not shutil.which("pdffonts"), reason="needs poppler-utils")


def poppler(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not done.stderr
    return done.stdout


def history(*ciders, scst=()):
    rows = [
        {"stage": stage, "epoch": epoch, "val_cider": value}
        for stage, values in {"cross_entropy": ciders, "scst": scst}.items()
        for epoch, value in enumerate(values, start=1)
    ]
    return History(rows, rows[-1])


def blank(*names):
    return lambda: {name: PaperFigure((0.1, 0.1)) for name in names}


def check_fit_for_a_paper(pdf, inches, text):
    fonts = poppler("pdffonts", pdf).splitlines()[2:]
    assert {" ".join(font.split()[1:5]) for font in fonts} == {"CID TrueType Identity-H yes"}
    assert text in poppler("pdftotext", pdf, "-")
    assert f" {inches * 72:g} x " in poppler("pdfinfo", pdf)
    assert Image.open(pdf.with_suffix(".png")).width == inches * 300


@needs_poppler
def test_attention_pictures_are_fit_for_a_paper(tmp_path):
    attention = made_up.attention(["$x^2$", "dog"], ["encoder"])
    AttentionFolder(tmp_path, overwrite=False).add(Path("dog.jpg"), attention)
    check_fit_for_a_paper(tmp_path / "dog.encoder.pdf", 3.25, "$x^2$ dog")


@needs_poppler
def test_a_runs_curves_are_too_whatever_the_users_style(tmp_path, with_figure_files):
    run = made_up.finished_run(tmp_path)
    with matplotlib.rc_context({"pdf.fonttype": 3, "savefig.bbox": "tight"}):
        write_run_report(run, made_up.captioner(kinds=()))
    check_fit_for_a_paper(tmp_path / "figures" / "curves.pdf", 3.25, "SCST reward")
    (tmp_path / "figures" / "curves.png").write_bytes(b"mine")
    run.clear()
    assert [path.name for path in (tmp_path / "figures").iterdir()] == ["curves.png"]


@needs_poppler
def test_names_are_drawn_as_typed(tmp_path, caplog, recwarn):
    names = ["_a $\\frac{$ λ", f"{made_up.HOSTILE} end"]
    figures = comparison_scores(made_up.comparison(*names))
    figures |= comparison_curves({name: [history(1, 2)] for name in names})
    for name in ("scores", "validation-cider"):
        write_figure(tmp_path / "figure.pdf", figures[name])
        text = poppler("pdftotext", tmp_path / "figure.pdf", "-")
        assert names[0] in text
        assert "end" in text
    assert not caplog.records
    assert {warning.category for warning in recwarn} <= {CaptionWarning}


def test_scores_show_each_seed_the_mean_and_the_interval():
    summary = made_up.comparison("old", "new")
    summary["variants"][1]["scores"]["CIDEr"] = {"values": [56, 58], "mean": 57}
    seeds, differences = comparison_scores(summary)["scores"].axes
    assert [line.get_xydata().tolist() for line in seeds.lines[2:]] == [
        [[56, 1], [58, 1]],
        [[57, 1]],
    ]
    assert [label.get_text() for label in seeds.get_yticklabels()] == ["old", "new"]
    assert [list(line.get_xdata()) for line in differences.lines] == [[0, 0], [1.25, 6.75], [4]]
    assert len(comparison_scores(made_up.comparison("old", "new", [0]))["scores"].axes) == 1


def test_a_mean_curve_ends_with_its_shortest_seed_and_scst_lines_up():
    seeds = [history(10, 20, 30, scst=[40]), history(20, 40, scst=[60])]
    (axes,) = comparison_curves({"a": seeds})["validation-cider"].axes
    means = [line.get_xydata().tolist() for line in axes.lines if line.get_alpha() is None]
    assert means == [[[1, 15], [2, 30]], [[4, 50]]]
    assert axes.lines[0].get_xydata().tolist() == [[1, 10], [2, 20], [3, 30]]


def test_variants_differ_without_their_colors():
    (axes,) = comparison_curves({str(n): [history(n)] for n in range(14)})["curves"].axes
    looks = {(line.get_marker(), line.get_markerfacecolor() == "white") for line in axes.lines}
    assert len(looks) == 14


@pytest.mark.filterwarnings("error::keras_caption.progress.CaptionWarning")
def test_our_figures_are_redrawn_or_removed(tmp_path):
    write_figures(tmp_path, ["a", "b"], blank("a", "b"))
    write_figures(tmp_path, ["a", "b"], lambda: {"a": PaperFigure((0.2, 0.2))})
    assert {path.name for path in tmp_path.iterdir()} == {"a.pdf", "a.png"}
    assert Image.open(tmp_path / "a.png").width == 60


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("a.pdf", lambda path: PaperFigure((1, 1)).savefig(path)),
        ("a.pdf", lambda path: path.write_bytes(path.read_bytes() + b"a note\n%%EOF\n")),
        ("a.png", lambda path: Image.open(path).rotate(90).save(path)),
        ("a.png", lambda path: path.symlink_to(path.rename(path.with_stem("moved")))),
    ],
)
def test_other_files_of_those_names_are_kept(tmp_path, name, change):
    write_figures(tmp_path, ["a"], blank("a"))
    change(tmp_path / name)
    content = (tmp_path / name).read_bytes()
    with pytest.warns(CaptionWarning, match=f"{name} was not drawn by"):
        write_figures(tmp_path, ["a"], blank("a"))
    write_figures(tmp_path, ["a"], blank())
    assert (tmp_path / name).read_bytes() == content


def test_a_file_in_place_of_the_folder_costs_only_the_figures(tmp_path):
    (tmp_path / "figures").write_text("mine")
    with pytest.warns(CaptionWarning, match="figures are not up to date"):
        write_figures(tmp_path / "figures", ["a"], blank("a"))
    assert (tmp_path / "figures").read_text() == "mine"
