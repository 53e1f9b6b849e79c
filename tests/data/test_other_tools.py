"""Files as labelling tools, downloaders and other projects write them."""

import json
import re
import shlex

import pytest

from keras_caption.cli import main
from keras_caption.data import load_dataset
from keras_caption.errors import ConfigError, DataError

TEXTS = ["A fox sleeps under a fern", "Two boats drift, side by side", "A girl feeds the hens"]
NAMES = ["fox", "boats", "hens"]
PAIRS = list(zip(NAMES, TEXTS, strict=True))
PICTURES = {f"{name}.jpg": "" for name in NAMES}


def rows(form):
    return "".join(form.format(n=n, name=a, text=b) + "\n" for n, (a, b) in enumerate(PAIRS))


def sidecars(suffix, form="{text}"):
    return {name + suffix: form.format(name=name, text=text) for name, text in PAIRS}


def texts(dataset):
    return sorted(caption for example in dataset.examples for caption in example.captions)


@pytest.mark.parametrize(
    "document",
    [
        dict(PAIRS),
        {name: [text] for name, text in PAIRS},
        {name: {"caption": text, "tags": "a, b, c"} for name, text in PAIRS},
        {name: [{"image_id": name, "caption": text}] for name, text in PAIRS},
        {"info": {"year": 2020}, "annotations": dict(PAIRS)},
        {"gts": {name: [text] for name, text in PAIRS}},
        {"id": dict(enumerate(NAMES)), "caption": dict(enumerate(TEXTS))},
        {"image": NAMES, "caption": TEXTS},
        {"columns": ["image", "caption"], "index": [0, 1, 2], "data": PAIRS},
        [{name: text} for name, text in PAIRS],
        [[f"{name}.jpg", text] for name, text in PAIRS],
        [
            {"key": name, "caption_str": text, "caption_tokens": text.split()}
            for name, text in PAIRS
        ],
        [{"id": name, "en": {"caption": [text]}} for name, text in PAIRS],
    ],
)
def test_records_keyed_by_id(folder_of, document):
    dataset = load_dataset(folder_of({"a.json": json.dumps(document)} | PICTURES) / "a.json")
    found = [(example.path.stem, *example.captions) for example in dataset.examples]
    assert (found, dataset.problems) == (PAIRS, ())


def test_records_keyed_by_split(file_of):
    document = {
        "train": {"1": TEXTS[0]},
        "dev": [{"image": 2, "caption": TEXTS[1]}],
        "test": {"3": "A"},
    }
    dataset = load_dataset(file_of(json.dumps(document), "a.json"))
    assert [(e.id, e.split) for e in dataset.examples] == [
        ("1", "train"),
        ("2", "val"),
        ("3", "test"),
    ]


@pytest.mark.parametrize(
    ("table", "first_id"),
    [
        (rows("X_{n}\t {text}"), "X_0"),
        (rows("img_{n}\t{text}"), "img_0"),
        (rows('{n},"{text}"'), "0"),
        (rows("{name}|{text}"), "fox"),
        (rows("{text}\tX_{n}"), "X_0"),
        (rows("X_{n}\t{text}").replace("X_0", "Scan (0)"), "Scan (0)"),
        (rows("X_{n}#0\t{text}"), "X_0"),
        (rows("X_{n}#en#0 {text}"), "X_0"),
        (rows("{name}.jpg#zhc#0 {text}"), "fox.jpg"),
        (rows("{name}.jpg#pt-BR#1\t{text}"), "fox.jpg"),
        (rows("{name}.jpg {text}"), "fox.jpg"),
        ("Nummer;Kurze Beschreibung\n" + rows("{n};{text}"), "0"),
    ],
)
def test_rows_with_bare_ids_or_language_tags(folder_of, table, first_id):
    dataset = load_dataset(folder_of({"captions.txt": table}))
    assert (dataset.examples[0].id, len(dataset.examples)) == (first_id, 3)
    assert (texts(dataset), dataset.problems) == (sorted(TEXTS), ())


@pytest.mark.parametrize("header", ["", "caption\turl\n"])
def test_rows_with_urls_stay(folder_of, header):
    urls = ["https://a.test/p/77/", "https://a.test/my%20boats.jpg?w=64", "http://a.test/hens.jpg"]
    table = header + "".join(f"{text}\t{url}\n" for text, url in zip(TEXTS, urls, strict=True))
    root = folder_of({"a.tsv": table, "77.png": "", "my boats.jpg": "", "hens.jpg": ""})
    dataset = load_dataset(root / "a.tsv")
    assert [example.path.name for example in dataset.examples] == [
        "77.png",
        "my boats.jpg",
        "hens.jpg",
    ]
    assert "URLs are not fetched" in dataset.notes[-1]


@pytest.mark.parametrize("flag", ["is_rejected", "is_precanned"])
@pytest.mark.parametrize("as_coco", [True, False])
def test_rejected_references_are_left_out(file_of, flag, as_coco):
    records = [{"image_id": 1, "caption": text, flag: text == TEXTS[1]} for text in TEXTS]
    document = {"images": [{"id": 1}], "annotations": records} if as_coco else records
    dataset = load_dataset(file_of(json.dumps(document), "a.json"))
    assert dataset.examples[0].captions == (TEXTS[0], TEXTS[2])
    assert "left out: 1." in dataset.notes[-1]


def test_rejected_references_are_left_out_of_an_images_list(file_of):
    spam = {"caption": "Buy cheap boats here", "is_rejected": True}
    document = {name: [{"caption": text}, spam] for name, text in PAIRS}
    dataset = load_dataset(file_of(json.dumps(document), "a.json"))
    assert texts(dataset) == sorted(TEXTS)
    assert "left out: 3." in dataset.notes[-1]


def full_task(url, text):
    result = [{"type": "choices", "value": {}}, {"type": "textarea", "value": {"text": [text]}}]
    done = [{"result": result}, {"result": result, "was_cancelled": True}]
    return {"id": 1, "data": {"captioning": url, "text": "A draft"}, "annotations": done}


@pytest.mark.parametrize("task", [full_task, lambda url, text: {"image": url, "caption": text}])
@pytest.mark.parametrize("url", ["/data/upload/3/0a1b2c3d-{}.jpg", "/data/local-files/?d={}.jpg"])
def test_label_studio(file_of, folder_of, task, url):
    export = json.dumps([task(url.format(name), text) for name, text in PAIRS])
    dataset = load_dataset(file_of(export, "a.json"), folder_of(PICTURES, "photos"))
    found = [(example.path.stem, *example.captions) for example in dataset.examples]
    assert (found, dataset.problems) == (PAIRS, ())
    assert dataset.find("fox.jpg") is dataset.examples[0]


def llava(name, text):
    turns = [{"from": "human", "value": "<image>\nWhat is it?"}, {"from": "gpt", "value": text}]
    return {"id": f"e7-{name}", "image": f"{name}.jpg", "conversations": turns}


def chat(name, text):
    answer = {"role": "assistant", "content": [{"type": "text", "text": text}]}
    return {"images": [f"{name}.jpg"], "messages": [{"role": "user", "content": "Say it"}, answer]}


@pytest.mark.parametrize("record", [llava, chat])
def test_the_answers_of_a_conversation_are_its_captions(file_of, record):
    dataset = load_dataset(file_of(json.dumps([record(*pair) for pair in PAIRS]), "a.json"))
    assert [(e.id, *e.captions) for e in dataset.examples] == [(f"{a}.jpg", b) for a, b in PAIRS]


@pytest.mark.parametrize(
    "log",
    [
        {"00000_stats.json": '{"count": 4, "errors": {"No \'/a b.jpg\' here": 1}}'},
        {"report.json": '{"captions": 3, "errors": {"404 for x.jpg (twice)": 1}}'},
        {"log.csv": "file,status\n" + rows("{name}.jpg,success")},
        {"list.tsv": "url\tcaption\n" + rows("https://a.test/{n}.jpg\tA draft {n}")},
    ],
)
def test_a_downloaders_files_do_not_hide_sidecars(folder_of, log):
    assert texts(load_dataset(folder_of(PICTURES | sidecars(".txt") | log))) == sorted(TEXTS)


def test_sidecars_do_not_hide_a_broken_file_of_captions(folder_of):
    with pytest.raises(DataError, match="not valid JSON"):
        load_dataset(folder_of(PICTURES | sidecars(".txt") | {"a.json": '{"fox.jpg": {"caption"'}))


@pytest.mark.parametrize(
    ("form", "kind"),
    [
        ("c7e{n}-4ab0", "numbers or ids"),
        ("{name}_mask.png", "file names"),
        ("texts/{name}.txt", "file names"),
        ("https://a.test/{n}", "URLs"),
        ("0.{n}5", "numbers or ids"),
        ("2024-01-02T10:00:0{n}Z", "numbers or ids"),
        ("Car 0.00 -1.5{n} 587.01 173.33", "numbers or ids"),
        ("C:\\My Pictures\\the {name} of the day.txt", "file names"),
        ("What is the {name} doing here?", "questions or instructions"),
        ("Describe the {name} in detail.", "questions or instructions"),
        ("a {name}, solo, long hair, smile, outdoors", "lists of tags"),
        ("{name}", "class labels"),
        ("red {name}", "class labels"),
        ("狐狸", "class labels"),
        ("{name}, outdoors, looking at viewer, no humans", "lists of tags"),
        ("1girl long_hair blue_sky {name}", "lists of tags"),
        ("#{name} #nature #wild #love", "lists of tags"),
    ],
)
def test_inspect_names_what_is_no_caption(file_of, capsys, form, kind):
    assert main(["inspect", str(file_of("image\ttext\n" + rows("{name}.jpg\t" + form)))]) == 0
    printed = capsys.readouterr().out
    assert f"the captions look like {kind}" in printed
    assert "No problems" not in printed


def test_one_text_for_all_images_is_a_problem(file_of):
    table = "".join(f"{n}.jpg,No caption is at hand\n" for n in range(4))
    assert [problem.kind for problem in load_dataset(file_of(table)).problems] == ["not captions"]


@pytest.mark.parametrize(
    "text",
    [
        "<s> a dog runs on grass </s>",
        "<start> a dog runs <end>",
        "A dog",
        "一只狗在草地上跑",
        "Собака бежит по траве",
        "A red, white, and blue flag",
    ],
)
def test_short_captions_are_no_problem(file_of, text):
    assert load_dataset(file_of(f"a.jpg\t{text}")).problems == ()


def test_with_no_heading_sentences_win_and_ids_never_do(file_of):
    table = rows("{name}.jpg\tk{n}-9f\tred {name}\t{text}")
    assert texts(load_dataset(file_of(table))) == sorted(TEXTS)
    with pytest.raises(DataError, match="no column of captions"):
        load_dataset(file_of("image,key\n" + rows("{name}.jpg,k{n}-9f")))


RUSSIAN = "image,caption\nлиса.jpg,Лиса спит под папоротником\n" + rows('{name}.jpg,"{text}"')
ADVICE = {
    "paragraphs": (PICTURES | sidecars(".txt", "**Scene:**\n\n{text}"), "--sidecar-captions whole"),
    "tags beside prose": (
        PICTURES | sidecars(".txt", "{name}, day, sky") | sidecars(".caption"),
        "--sidecar-extension caption",
    ),
    "table beside sidecars": (
        PICTURES | sidecars(".txt") | {"a.csv": "fox.jpg,An old draft"},
        "--data-format sidecar",
    ),
    "lists in the same encoding": (
        {
            "a.csv": RUSSIAN.encode("cp1251"),
            "train.txt": "лиса.jpg".encode("cp1251"),
            "test.txt": "\n".join(NAMES),
        },
        "--encoding cp1251",
    ),
    "labels": (
        {"a.tsv": "image\ttext\tlong\n" + rows("{name}.jpg\t{name}\t{text}")},
        "--caption-columns long",
    ),
    "ids last, with no header": (
        {"captions.txt": rows("{text}:{n}")},
        "--delimiter : --image-column 2 --caption-columns 1",
    ),
    "words as ids, then a space": (
        {"captions.txt": rows("{name} {text}")},
        "--delimiter ' ' --image-column 1 --caption-columns 2",
    ),
    "sidecars with another ending": (PICTURES | sidecars(".cap"), "--sidecar-extension cap"),
    "foreign header, with ids": (
        {"captions.txt": "Satz:Tier\n" + rows("{text}:{name}")},
        "--delimiter : --image-column Tier --caption-columns Satz",
    ),
}


@pytest.mark.parametrize("case", ADVICE)
def test_advice_works_when_it_is_followed(folder_of, capsys, case):
    files, flags = ADVICE[case]
    command = ["inspect", str(folder_of(files)), "--json"]
    main(command)
    advice = "".join(capsys.readouterr())
    assert all(flag in advice for flag in re.findall(r"--[\w-]+", flags))
    assert main(command + shlex.split(flags)) == 0
    report = json.loads(capsys.readouterr().out)
    expected = 4 if "encoding" in flags else 3
    assert (report["images"], report["captions"], report["problems"]) == (expected, expected, [])
    assert report["caption_length"]["min"] > 3


@pytest.mark.parametrize(
    ("source", "option"),
    [
        ("a.csv", {"sidecar_captions": "whole"}),
        ("coco.json", {"caption_columns": "text"}),
        ("coco.json", {"delimiter": ";"}),
        ("set", {"image_column": "1"}),
    ],
)
def test_an_option_that_cannot_be_obeyed_is_refused(folder_of, source, option):
    files = {"a.csv": "a.jpg,A dog", "coco.json": '{"images": [{"id": 1}]}'}
    root = folder_of(files | {"set/a.jpg": "", "set/a.txt": "A dog"})
    with pytest.raises(ConfigError, match="does not apply"):
        load_dataset(root / source, **option)
