"""`caption --format xmp` on a photo library, as ExifTool and darktable read it."""

import json
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

import keras_caption as kc
from keras_caption.cli import caption
from keras_caption.inference.options import Candidate
from tests import tiny

pytestmark = pytest.mark.skipif(not shutil.which("exiftool"), reason="needs exiftool on PATH")
CAPTION = 'a <b>stag beetle</b> & ]]> "é"'
CURATED = [
    *("-XMP:Rating=4", "-XMP:Label=Red", "-XMP-dc:Subject=Urlaub", "-XMP-dc:Rights=© Zoë"),
    *("-XMP-dc:Description-de=Ein Käfer", "-XMP-dc:Description=My beetle"),
    *("-XMP-lr:HierarchicalSubject=Reisen|Urlaub", "-XMP-digiKam:TagsList=Reisen/Urlaub"),
    "-XMP-mwg-rs:RegionInfo={RegionList=[{Name=Zoë,Description=left}]}",
]
OLDER = [
    *("-EXIF:Artist=Zoë", "-EXIF:Copyright=© Zoë", "-EXIF:Rating=3", "-EXIF:XPKeywords=één;two"),
    *("-IPTC:Keywords=Käfer", "-IPTC:City=Köln", "-EXIF:ImageDescription=OLYMPUS DIGITAL CAMERA"),
]


def tag(path, *values):
    subprocess.run(["exiftool", "-q", "-overwrite_original", *values, path], check=True)


def tags(path):
    listed = subprocess.check_output(["exiftool", "-json", "-XMP:all", "-Warning", "-Error", path])
    [found] = json.loads(listed)
    assert not found.keys() & {"Warning", "Error"}
    return {key: value for key, value in found.items() if key not in ("SourceFile", "XMPToolkit")}


def photo(name, *values):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (32, 32), "red").save(name)
    if values:
        tag(name, *values)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def xmp(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*flags, names=("stag beetle",)):
        def load(_):
            assert names is not None, "loaded a model"
            found = [Candidate(CAPTION, -1, None, names)]
            return SimpleNamespace(options=dict, generate=lambda paths, _: [found] * len(paths))

        monkeypatch.setattr(caption, "captioner_from", load)
        status, _, notes = tiny.command(capsys, "caption", ".", "--format=xmp", *flags)
        return status, notes

    return run


def test_a_library_keeps_every_value_through_two_runs(xmp):
    for name in ("plain.jpg", "beside.jpg", "stem.jpg", "@eaDir/plain.jpg/SYNOPHOTO_THUMB_M.jpg"):
        photo(name)
    inside = ["2024/inside.jpg", "inside.png", "inside.webp", "inside.tif"]
    for name in inside:
        photo(name, *CURATED)
    for name in ("beside.jpg.xmp", "stem.xmp"):
        tag(name, *CURATED)
    before, old = contents(), tags("stem.xmp")
    assert xmp()[0] == 0
    after = contents()
    assert [path.name for path in before if after[path] != before[path]] == ["beside.jpg.xmp"]
    assert not list(Path("@eaDir").rglob("*.xmp"))
    added = {"Subject", "HierarchicalSubject", "TagsList"}
    expected = old | {key: [old[key], "stag beetle"] for key in added}
    for name in ("beside.jpg", "stem.jpg", *inside):
        assert expected.items() <= tags(f"{name}.xmp").items()
    plain = {"Description": CAPTION, "Subject": "stag beetle", "HierarchicalSubject": "stag beetle"}
    assert plain.items() <= tags("plain.jpg.xmp").items()
    assert xmp(names=None)[0] == 0 and contents() == after

    assert xmp("--overwrite", names=("urlaub", "weevil"))[0] == 0
    replaced = old | {key: [old[key], "weevil"] for key in added} | {"Description": CAPTION}
    assert replaced.items() <= tags("beside.jpg.xmp").items()


def test_what_only_exif_or_iptc_holds_is_carried_over(xmp):
    photo("a.jpg", *OLDER)
    photo("b.jpg", "-IPTC:Caption-Abstract=Größe")
    photo("c.jpg", "-EXIF:ImageDescription=Mine", "-IPTC:Keywords=kept")
    tag("c.jpg.xmp", "-XMP:Rating=1")
    xmp()
    keywords = ["Käfer", "één", "two", "stag beetle"]
    expected = {"Creator": "Zoë", "Rights": "© Zoë", "Rating": 3, "City": "Köln"}
    expected |= {"Description": CAPTION, "Subject": keywords, "HierarchicalSubject": keywords}
    assert expected.items() <= tags("a.jpg.xmp").items()
    assert tags("b.jpg.xmp")["Description"] == "Größe"
    kept = {"Description": "Mine", "Rating": 1, "Subject": ["kept", "stag beetle"]}
    assert kept.items() <= tags("c.jpg.xmp").items()


@pytest.mark.parametrize("name", ["a.jpg.xmp", "a.xmp"])
@pytest.mark.parametrize("content", ["", "<x:xmpmeta", "<html/>"])
def test_a_sidecar_that_cannot_be_parsed_is_left_alone_and_named(name, content, xmp):
    photo("a.jpg")
    photo("b.jpg")
    Path(name).write_text(content)
    status, notes = xmp("--overwrite")
    assert status == 1 and f"{name} was left alone" in notes and Path(name).read_text() == content
    assert {path.name for path in Path().glob("*.xmp")} == {name, "b.jpg.xmp"}


def test_descriptions_load_as_captions(xmp):
    photo("a.jpg")
    xmp()
    [example] = kc.load_dataset(".", sidecar_extension="xmp", markup="keep").examples
    assert list(example.captions) == [CAPTION]


@pytest.mark.parametrize("flag", ["--n-best=2", "--match", "--sidecar-extension=txt"])
def test_what_has_no_place_in_xmp_is_refused(flag, xmp):
    photo("a.jpg")
    assert xmp(flag, names=None)[0] == 2


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("darktable-cli"), reason="needs darktable-cli on PATH")
def test_darktable_shows_old_and_new_values(xmp, tmp_path_factory):
    photo("a.jpg", "-XMP:Rating=4", "-XMP-dc:Subject=Urlaub", "-EXIF:Copyright=Zoe")
    xmp()
    out = tmp_path_factory.mktemp("darktable")
    places = ["--configdir", out, "--cachedir", out]
    everything = ["--conf", "plugins/lighttable/export/metadata_flags=2f"]
    command = ["darktable-cli", "a.jpg", "a.jpg.xmp", out / "a.jpg", "--core", *places, *everything]
    subprocess.run(command, check=True, capture_output=True)
    found = tags(out / "a.jpg")
    assert (found["Description"], found["Rating"], found["Rights"]) == (CAPTION, 4, "Zoe")
    assert {"Urlaub", "stag beetle"} <= set(found["Subject"])
