import csv
import io
import re
import shutil
import subprocess
from itertools import chain
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from keras_caption.comparison.outcomes import outcome_of_run
from keras_caption.comparison.verdicts import judge
from keras_caption.metrics import METRICS
from keras_caption.reports.latex import as_latex, latex_text
from keras_caption.reports.pages import comparison_page
from keras_caption.reports.tables import as_csv, as_markdown, markdown_text

AWKWARD = '=1+2, "a|b" & <i>50%</i>\n\\input{x}\x1b'

needs_tex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")),
    reason="needs texlive-latex-base and poppler-utils",
)
TWO_COLUMNS = r"\documentclass[twocolumn]{article} \textwidth=6.75in \columnsep=0.25in"
ONE_COLUMN = r"\documentclass{article} \usepackage{graphicx}"
PAPER = r"%s \begin{document} %s \listoftables \input{tables} \end{document}"


def compiled(tables, preamble=TWO_COLUMNS):
    """The log and the text of a paper that refers to each table."""
    Path("tables.tex").write_text(tables, encoding="utf-8")
    labels = re.findall(r"\\label(\{.*\})", tables)
    references = " ".join(rf"See Table \ref{label}." for label in labels)
    Path("paper.tex").write_text(PAPER % (preamble, references))
    for _ in range(2):  # The second pass reads the captions and labels that the first one wrote.
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
        done = subprocess.run(command, capture_output=True, errors="replace")
        assert done.returncode == 0, done.stdout
    text = subprocess.check_output(["pdftotext", "-raw", "paper.pdf", "-"], encoding="utf-8")
    return Path("paper.log").read_text(errors="replace"), " ".join(text.split())


@pytest.fixture
def with_spice(make_run):
    """A summary with every metric, and scipy's p-value for the images that name a color."""
    colors, variants = np.random.default_rng(0).random((2, 9)), {}
    for name, values in zip(["transformer", "lstnet"], colors, strict=True):
        variants[name] = [outcome_of_run(make_run(f"{name}{n}", name, n), "test") for n in (0, 1)]
        for outcome in variants[name]:
            outcome.summary["scores"].update(dict.fromkeys({*METRICS} - {"CIDEr"}, 22.6))
            outcome.summary["spice_categories"] = {"Color": 12.93}
            for image, value in zip(outcome.images.values(), values, strict=False):
                image["scores"]["SPICE Color"] = value
    return judge("LSA or not", variants, None), stats.ttest_rel(*colors).pvalue


@pytest.fixture
def summary(make_run):
    variants = {
        name: [outcome_of_run(make_run(f"{model}{seed}", model, seed), "test") for seed in seeds]
        for name, model, seeds in [(AWKWARD, "a", [0, 1]), ("plain", "b", [0])]
    }
    return judge(AWKWARD, variants, baseline=None)


def test_markdown_keeps_its_columns_and_holds_no_markup(summary):
    text = as_markdown(summary)
    tables = [block.splitlines() for block in text.split("\n\n") if block.startswith("|")]
    assert [len(rows) for rows in tables] == [4, 3, 3, 4, 6]
    for rows in tables:
        assert len({len(re.findall(r"(?<!\\)\|", row)) for row in rows}) == 1
    assert "<i>" not in text
    assert "\x1b" not in text
    assert "{mean:.1f} ± {std:.1f}".format(**summary["variants"][0]["scores"]["CIDEr"]) in text


def test_latex_keeps_its_columns_and_holds_no_command(summary):
    text = as_latex(summary)
    for columns, body in re.findall(r"\\begin\{tabular\}\{(\w+)\}(.*?)\\end", text, re.DOTALL):
        rows = [row for row in body.splitlines() if row.endswith(r"\\")]
        assert {row.count(" & ") + 1 for row in rows} == {len(columns)}
    assert text.count(r"\begin{tabular}") == 6
    assert text.isascii()
    assert not re.search(r"\\input|(?<!\\)%", text)


@needs_tex
def test_latex_compiles_whatever_the_names(summary):
    name = "[λ] *--x ~^#_$ é狗🐕 \\end{table} !`"
    summary["variants"][1]["name"] = summary["differences"][0]["variant"] = name
    summary["data"] = "".join(map(chr, [*range(0x20, 0x180), *range(0x391, 0x3CA), 0x2026]))
    log, text = compiled(as_latex(summary))
    assert not re.search("undefined|multiply defined|Missing character", log)
    assert "See Table 1. See Table 2. See Table 3. See Table 4." in text
    for part in ["<i>50%</i> \\input{x}", "[λ] *--x", "[U+72D7 U+1F415] \\end{table}"]:
        assert part in text


@needs_tex
def test_latex_with_every_metric_fits_a_two_column_page(with_spice):
    tables = as_latex(with_spice[0])
    assert r"\label{tab:lsa-or-not:made-up:scores}" in tables
    log, text = compiled(tables)
    assert "Overfull" not in log
    assert "Table 1: LSA or not. Scores on the test split" in text


@needs_tex
@pytest.mark.parametrize("preamble", [TWO_COLUMNS, ONE_COLUMN], ids=["two columns", "one"])
def test_latex_of_the_merge_study_fits_the_page(make_run, preamble):
    variants = {
        name: [outcome_of_run(make_run(f"{name}/{n}", name, n), "test") for n in range(3)]
        for name in ("no attention", "attention before", "attention after")
    }
    for number, outcome in enumerate(chain.from_iterable(variants.values())):
        outcome.fit.update({key: value + number % 4 for key, value in outcome.fit.items()})
    log, text = compiled(as_latex(judge("Merge", variants, None)), preamble)
    assert "Overfull" not in log
    assert "Validation loss attention before no attention +0.333" in text


@needs_tex
def test_latex_counts_capitals_in_a_tables_width(make_run):
    metrics = {"BLEU-1", "BLEU-4", "ROUGE-L", "CIDEr"}
    runs = {name: make_run(name, name) for name in ("LSA + LSF", "only LSA")}
    summary = judge("LSA", {name: [outcome_of_run(runs[name], "test")] for name in runs}, None)
    summary["t_tests"] = [test for test in summary["t_tests"] if test["metric"] in metrics]
    assert "Overfull" not in compiled(as_latex(summary))[0]


def test_spice_categories_have_p_values_in_every_format(with_spice):
    summary, expected = with_spice
    assert f"| lstnet  | transformer | {expected:.2g} " in as_markdown(summary).split("SPICE's")[1]
    assert f"lstnet & transformer & {expected:.2g} " in as_latex(summary).split("SPICE's")[1]
    _, row = csv.DictReader(io.StringIO(as_csv(summary)))
    assert float(row["SPICE Color p vs transformer"]) == pytest.approx(expected)
    page = comparison_page(summary, {}, {})
    assert f"{expected:.3f}" in page.partition("SPICE Color")[2]
    assert "12.9" in page.partition("SPICE by subcategory")[2]


def test_no_difference_comes_with_the_size_that_would_have_shown(with_spice):
    summary, _ = with_spice
    (pair,) = summary["differences"]
    assert pair["detectable"] > pair["high"] - pair["mean"]
    assert f"about {pair['detectable']:.1f} would have been detected" in summary["conclusion"]
    assert f"no detectable difference & {pair['detectable']:.1f}" in as_latex(summary)
    _, row = csv.DictReader(io.StringIO(as_csv(summary)))
    assert float(row["CIDEr detectable vs transformer"]) == pair["detectable"]


def test_csv_is_unrounded_and_holds_no_formula(summary):
    awkward, plain = csv.DictReader(io.StringIO(as_csv(summary)))
    assert awkward["variant"] == "'" + AWKWARD.replace("\n", r"\n").replace("\x1b", r"\x1b")
    assert float(awkward["CIDEr std"]) == summary["variants"][0]["scores"]["CIDEr"]["std"]
    assert (plain["seeds"], plain["CIDEr std"]) == ("1", "")


def test_escapes():
    assert markdown_text("[a](b) *c* `d` \\| &lt;") == r"\[a\](b) \*c\* \`d\` \\\| \&lt;"
    assert latex_text("[a_b] ^^5c $#") == r"{[}a\_b{]} \textasciicircum{}\textasciicircum{}5c \$\#"
