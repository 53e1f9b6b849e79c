"""Tables as people, Windows and spreadsheets save them."""

import gzip

import pytest

from keras_caption.data import load_dataset
from keras_caption.data.annotations import MAX_CAPTION_CHARACTERS
from keras_caption.errors import DataError

CLEAN = 'image,caption\na.jpg,"A café, open"\na.jpg,Two dogs\nb.png,A boy\n'
EXPECTED = {"a.jpg": ["A café, open", "Two dogs"], "b.png": ["A boy"]}
SAME_TABLE = {
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "gzip": gzip.compress(CLEAN.encode()),
    "semicolons": "sep=;\nimage;caption\na.jpg;A café, open\na.jpg;Two dogs\nb.png;A boy",
    "tabs": "image\tcaption\na.jpg\tA café, open\na.jpg\tTwo dogs\nb.png\tA boy",
    "title rows": "Our photos, 2024\nCaption,draft\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,\n\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "header case": CLEAN.replace("image,caption", " File Name , CAPTION "),
    "foreign header": CLEAN.replace("image,caption", "Bild,Beschreibung"),
    "no header": CLEAN.partition("\n")[2],
    "repeated header": CLEAN.replace("b.png", "image,caption\nb.png"),
    "windows paths": CLEAN.replace("\na.", "\nC:\\Users\\Al\\a.").replace("\nb.", "\n.\\pics\\b."),
    "wide": 'Caption 1,Caption 2,photo\n"A café, open",Two dogs,a.jpg\nA boy,,b.png',
    "repeated heading": 'image,caption,caption\na.jpg,"A café, open",Two dogs\nb.png,A boy',
    "pandas index": ',id,image,caption,comment\n0,7,a.jpg,"A café, open",ok\n1,7,a.jpg,Two dogs,\n'
    "2,8,b.png,A boy,redo it",
    "numpy lists": "image,raw\na.jpg,\"['A café, open'\n 'Two dogs']\"\nb.png,['A boy']",
    "token file": "a.jpg#0\tA café, open\na.jpg#1\tTwo dogs\nb.png#0\tA boy",
    "token file, tabs lost": "a.jpg#0  A café, open\na.jpg#1 Two dogs\nb.png#0\tA boy",
    "token file, via Excel": '"a.jpg#0";"A café, open";ok\na.jpg#1;Two dogs;ok\nb.png#0;A boy;ok',
}


def captions(dataset):
    return {example.id: list(example.captions) for example in dataset.examples}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_every_form_gives_the_clean_result(file_of, form):
    dataset = load_dataset(file_of(SAME_TABLE[form]))
    assert (captions(dataset), dataset.problems) == (EXPECTED, ())


@pytest.mark.parametrize("inside", ["\r", "\f", "\v", "\u2028", "\x85", " ||| "])
@pytest.mark.parametrize(
    "row", ["{}.jpg#0\t{}\n", "{}.jpg,{}\n", '{{"image": "{}.jpg", "text": "{}"}}\n']
)
def test_a_separator_inside_a_caption_moves_nothing(file_of, row, inside):
    text = row.format("a", f"one{inside}two") + row.format("b", "three")
    first = "one ||| two" if "|" in inside else "one two"
    assert captions(load_dataset(file_of(text, "a.txt"))) == {"a.jpg": [first], "b.jpg": ["three"]}


def test_other_scripts_survive(file_of):
    texts = ["一只狗在跑", "कुत्ता दौड़ रहा है", "👩\u200d🎨"]
    table = "图片,描述\n" + "".join(f"狗.jpg,{text}\n" for text in texts)
    assert captions(load_dataset(file_of(table))) == {"狗.jpg": texts}


def test_faults_are_reported_with_their_lines(file_of):
    path = file_of(
        "split,image,caption\n"
        'train,a.jpg,"Two\nlines"\n'
        "train,a.jpg,Two lines\n"
        "train,b.jpg,\n"
        "train,,Nobody's\n"
        "Test,a.jpg,The same\n"
        "dev,c.jpg,Red, white, and blue\n"
        'train,d.jpg,"Never closed\n'
        'train,d.jpg,Five feet 2"\n'
        ",Total,8\n"
    )
    dataset = load_dataset(path)
    assert {e.id: (e.split, e.captions) for e in dataset.examples} == {
        "a.jpg": ("test", ("Two lines", "Two lines", "The same")),
        "c.jpg": ("val", ("Red, white, and blue",)),
        "d.jpg": ("train", ('"Never closed', 'Five feet 2"')),
    }
    assert {problem.file for problem in dataset.problems} == {str(path)}
    assert [(problem.line, problem.kind) for problem in dataset.problems] == [
        (4, "duplicate caption"),
        (5, "empty caption"),
        (6, "orphan caption"),
        (7, "image in two splits"),
        (8, "repaired row"),
        (9, "repaired row"),
        (11, "orphan caption"),
        (5, "no caption"),
    ]


def test_a_numbered_row_that_is_pasted_twice_counts_once(file_of):
    dataset = load_dataset(file_of("a.jpg#0\tA dog\na.jpg#1\tA dog\na.jpg#1\tA dog\n"))
    assert captions(dataset) == {"a.jpg": ["A dog", "A dog"]}


@pytest.mark.parametrize(
    ("table", "message", "options"),
    [
        ("image,text,prompt\na.jpg,No,Yes", "'text', 'prompt'", {"caption_columns": "Prompt"}),
        (
            "image,caption_en,caption_de\na.jpg,No,Yes",
            "--caption-columns",
            {"caption_columns": [3]},
        ),
        ("left,right,caption\nb.jpg,a.jpg,Yes", "--image-column", {"image_column": "right"}),
        ("image:caption\na.jpg:Yes", "--delimiter", {"delimiter": ":"}),
        (
            "image,caption,split,fold\na.jpg,Yes,0,train",
            "line 2: a.jpg is in '0'",
            {"split_column": "fold"},
        ),
    ],
)
def test_doubt_is_refused_and_an_option_settles_it(file_of, table, message, options):
    with pytest.raises(DataError, match=message):
        load_dataset(file_of(table))
    assert captions(load_dataset(file_of(table), **options)) == {"a.jpg": ["Yes"]}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("caption,image\nA cat,b.jpg\nRed, white,a.jpg", "line 3: this row has 3 cells"),
        ("image,width\na.jpg,640", "no column of captions"),
        ("image,caption\n", "no image with a caption"),
        ("\n", "is empty"),
        (f"a.jpg,{'x' * (MAX_CAPTION_CHARACTERS + 1)}", "line 1: .* limit of 10,000"),
        ("image,caption" + ",x" * 1000, "limit of 1,000 columns"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals_name_the_cause(file_of, table, message):
    with pytest.raises(DataError, match=message):
        load_dataset(file_of(table))


@pytest.mark.parametrize("cell", ["NaN", "#N/A", "None"])
def test_a_missing_value_is_no_caption(tmp_path, cell):
    (tmp_path / "c.csv").write_text(f"image,caption\na.jpg,a dog runs\na.jpg,{cell}\n")
    dataset = load_dataset(tmp_path / "c.csv", need_images=False)
    assert dataset.examples[0].captions == ("a dog runs",)
    assert "empty caption" in [problem.kind for problem in dataset.problems]
