"""Only the user's images and captions count: not ours, not another program's, and no markup."""

import io
import json
import shutil
import tarfile
import unicodedata
import warnings
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin

from keras_caption.data import load_dataset
from keras_caption.errors import DataError
from keras_caption.folders import find_images
from keras_caption.progress import CaptionWarning
from keras_caption.text.markers import without_markers

FOX, OWL = "A fox sleeps under a fern", "An owl waits on the barn"
PAIRS = {"fox.jpg": "", "fox.txt": FOX, "owl.jpg": "", "owl.txt": OWL}
TABLE = {"fox.jpg": "", "owl.jpg": "", "mine.csv": f"fox.jpg,{FOX}\nowl.jpg,{OWL}\n"}


def texts(dataset):
    return sorted(caption for example in dataset.examples for caption in example.captions)


@pytest.mark.parametrize(
    "name",
    [
        *("@eaDir", "2024/#recycle", "#snapshot", "@Recycle", "$RECYCLE.BIN", "@__thumb"),
        *("Photos Library.photoslibrary", "Catalog Previews.lrdata", "System Volume Information"),
    ],
)
def test_other_programs_folders_are_skipped_with_one_warning(folder_of, name):
    root = folder_of(PAIRS | {f"{name}/old/{file}": text for file, text in PAIRS.items()})
    for count in (lambda: load_dataset(root).examples, lambda: find_images([root])):
        with pytest.warns(CaptionWarning, match="another program") as caught:
            assert len(count()) == 2
        assert len(caught) == 1 and name in str(caught[0].message)
    assert len(find_images([root / name])) == 2


def test_a_link_to_the_folder_itself_changes_nothing(folder_of):
    root = folder_of(PAIRS)
    (root / "self").symlink_to("self")
    (root / "here").symlink_to(".")
    assert [path.name for path in find_images([root])] == ["fox.jpg", "owl.jpg"]
    assert texts(load_dataset(root)) == [FOX, OWL]


@pytest.mark.parametrize("suffix", ["iiq", "3FR", "rwl", "sr2", "mrw", "erf", "gpr"])
def test_raw_files_are_named(folder_of, suffix):
    with pytest.warns(CaptionWarning, match="images cannot be read"):
        find_images([folder_of({f"a.{suffix}": ""})])


@pytest.mark.parametrize("mine", [PAIRS, TABLE])
@pytest.mark.parametrize("place", [".", "run", "runs/first"])
def test_a_run_inside_the_folder_changes_nothing(folder_of, mine, place):
    root = folder_of(mine)
    before = load_dataset(root)
    run = Path(__file__).parents[1] / "formats/format-1/lstnet"
    shutil.copytree(run, root / place, dirs_exist_ok=True)
    export = '{"joining_rule": "a", "written_by": "keras_caption 0.1.0", "words": ["a.jpg"]}'
    lists = {f"{place}/splits/train.txt": "fox.jpg", f"{place}/splits/test.txt": "x.jpg"}
    folder_of(lists | {"m.onnx": "", "m.onnx.json": export, f"{place}/curves.pdf": ""})
    signed = PngImagePlugin.PngInfo()
    signed.add_text("Software", "keras_caption figure")
    Image.new("RGB", (4, 4)).save(root / place / "curves.png", pnginfo=signed)
    assert load_dataset(root) == before
    assert len(find_images([root])) == 2


@pytest.mark.parametrize("mine", [PAIRS, TABLE])
def test_one_review_does_not_displace_the_folders_captions(folder_of, mine):
    review = {"image": "fox.jpg", "caption": "A red fox at rest", "format_version": 1}
    root = folder_of(mine | {"reviewed.jsonl": json.dumps(review)})
    dataset = load_dataset(root)
    assert texts(dataset) == [FOX, OWL] and "reviewed.jsonl is not read" in dataset.notes[0]
    assert texts(load_dataset(root / "reviewed.jsonl")) == ["A red fox at rest"]


def test_a_table_with_scores_of_its_own_is_the_users(folder_of):
    root = folder_of(PAIRS | {"rated.csv": "image,caption,score\nfox.jpg,A rated fox,4.5\n"})
    assert texts(load_dataset(root)) == ["A rated fox"]


@pytest.mark.parametrize(
    "form",
    [
        *("<start> {} <end>", "startseq {} endseq", "<s>{}</s>", "[CLS] {} [SEP]", "start {} end"),
        *('<p class="a">{}<br/></p>', "<p><b>{}</b></p>", "<title>{}</title>", "{}&nbsp;"),
        *("**{}**", "\x1b[32m{}\x1b[0m"),
        *("&lt;i&gt;{}&lt;/i&gt;", '[{{"caption": "{}", "conf": 0.4}}]', "{{'text': '{}'}}"),
    ],
)
def test_markup_is_no_word(folder_of, form):
    fox, owl = form.format(FOX), form.format(OWL)
    table = folder_of({"a.tsv": f"image\tcaption\nfox.jpg\t{fox}\nowl.jpg\t{owl}\n"}, "table")
    for source in (table, folder_of(PAIRS | {"fox.txt": fox, "owl.txt": owl})):
        dataset = load_dataset(source)
        assert (texts(dataset), dataset.problems) == ([FOX, OWL], ())


def test_a_chat_models_answer_in_a_sidecar(folder_of):
    root = folder_of(PAIRS | {"fox.txt": f'```json\n{{\n  "caption": "{FOX}"\n}}\n```\n'})
    assert texts(load_dataset(root)) == [FOX, OWL]


def test_markup_stays_on_request(file_of):
    file = file_of(f"fox.jpg,<start> {FOX} <end>")
    assert "<start> <end>" in load_dataset(file).notes[0]
    assert texts(load_dataset(file, markup="keep")) == [f"<start> {FOX} <end>"]


@pytest.mark.parametrize(
    "text",
    [
        *("A <unk> and a <person> in <sks> style", "If a<b and c>d", "R&D; a B&B", "{sic} a dog"),
        *(
            "The start of the end",
            "I <3 my dog",
            "A f**king s**t sign",
            "[A dog] runs",
            "A sign says <a bit late>",
        ),
    ],
)
def test_text_that_looks_like_markup_stays(file_of, text):
    assert texts(load_dataset(file_of(f"a.jpg\t{text}"))) == [text]


@given(st.lists(st.text("<>/&;#[]{}'\"= \nabps1", max_size=20), max_size=4))
def test_any_text_keeps_its_place(captions):
    assert len(without_markers(captions)[0]) == len(captions)


@pytest.mark.parametrize(
    "text", ['{"boxes": [1, 2]}', '{"caption": "cut sho', "<object><name>a fox</name></object>"]
)
def test_documents_are_left_out(folder_of, text):
    dataset = load_dataset(folder_of(PAIRS | {"fox.txt": text}))
    assert texts(dataset) == [OWL] and dataset.problems[0].kind == "malformed row"


@pytest.mark.parametrize(("image", "text"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_a_sidecar_in_the_other_unicode_form(folder_of, image, text):
    image, text = unicodedata.normalize(image, "café.jpg"), unicodedata.normalize(text, "café.txt")
    root = folder_of({image: "", text: FOX})
    dataset = load_dataset(root)
    assert (texts(dataset), dataset.problems) == ([FOX], ())
    assert dataset.examples[0].path.is_file()


def xmp(body, attributes=""):
    return (
        '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>\n'
        '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#">\n'
        f'<r:Description xmlns:d="http://purl.org/dc/elements/1.1/" {attributes}>\n'
        f"<d:title><r:Alt><r:li>A title</r:li></r:Alt></d:title>{body}</r:Description>"
        '</r:RDF></x:xmpmeta>\n<?xpacket end="w"?>'
    )


def described(*items):
    listed = "".join(f'\n<r:li xml:lang="{language}">{text}</r:li>' for language, text in items)
    return xmp(f"<d:description><r:Alt>{listed}</r:Alt></d:description>")


@pytest.mark.parametrize(
    ("packet", "expected"),
    [
        (described(("de", "Ein Fuchs"), ("x-default", "A fox &amp;\na hen")), ["A fox & a hen"]),
        (described(("de", "Ein Fuchs")), ["Ein Fuchs"]),
        (xmp("", f'd:description="{FOX}"'), [FOX]),
        (described(("x-default", "OLYMPUS DIGITAL CAMERA   ")), []),
        (xmp(""), []),
        (described(("x-default", FOX))[:-60], []),
    ],
)
def test_xmp_descriptions(folder_of, packet, expected):
    files = {"fox.jpg.xmp": packet, "owl.xmp": described(("x-default", OWL))}
    root = folder_of(files | {"fox.jpg": "", "owl.jpg": ""})
    with pytest.raises(DataError, match="--sidecar-extension xmp"):
        load_dataset(root)
    dataset = load_dataset(root, sidecar_extension="xmp")
    assert texts(dataset) == sorted([*expected, OWL])
    assert bool(dataset.problems) == (not expected)


def test_google_takeout(folder_of):
    names = {
        "a.JPG": "a.JPG.supplemental-metadata.json",
        "a(1).JPG": "a.JPG.supplemental-metadata(1).json",
        "b.PORTRAIT.jpg": "b.PORTRAIT.jpg.suppl.json",
        "c.png": "c.png.json",
    }
    files = {"Trip/metadata.json": '{"title": "Trip", "description": "Our trip"}'}
    for image, name in names.items():
        record = {"title": image, "description": f"A view of {image} at noon", "geoData": {}}
        files |= {f"Trip/{image}": "", f"Trip/{name}": json.dumps(record, indent=2)}
    root = folder_of(files)
    with pytest.raises(DataError, match=r"Google Takeout.*--sidecar-extension json"):
        load_dataset(root)
    examples = load_dataset(root, sidecar_extension="json").examples
    assert {e.id: e.captions for e in examples} == {n: (f"A view of {n} at noon",) for n in names}


def test_an_archive_is_refused_with_advice_that_works(folder_of):
    root, content = folder_of({}, "shards"), folder_of(PAIRS)
    with tarfile.open(root / "00000.tar", "w") as archive:
        archive.add(content, ".")
    urls = {"url": ["https://a.test/1.jpg"], "caption": ["A failed download"]}
    pq.write_table(pa.table(urls), root / "00000.parquet")
    with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
        archive.writestr("fox.txt", FOX)
    other = folder_of({"a.zip": zipped.getvalue()}, "zipped")
    for source in (root, root / "00000.tar", other, other / "a.zip"):
        with pytest.raises(DataError, match=r"[Uu]npack"):
            load_dataset(source)
    shutil.copytree(content, root, dirs_exist_ok=True)
    with warnings.catch_warnings(action="error"):
        assert texts(load_dataset(root)) == [FOX, OWL]
