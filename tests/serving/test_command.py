"""`keras-caption serve` as a process of its own. An ONNX model lets it start quickly."""

import itertools
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

import keras_caption as kc
from keras_caption.export.exporting import export
from tests import tiny
from tests.serving.servers import serve_command, wait_until

NO_TENSORFLOW = "sys.modules.update(tensorflow=None, keras=None)"
TOKEN = "a-token-for-the-tests"


@pytest.fixture(scope="module")
def exported(captioner, photos, tmp_path_factory):
    path = tmp_path_factory.mktemp("onnx") / "model.onnx"
    return export(captioner, "onnx", path, check=photos[:1]).path


def test_an_export_is_served_without_tensorflow(exported, captioner, photos, folder, monkeypatch):
    monkeypatch.setenv("KERAS_CAPTION_TOKEN", TOKEN)
    (folder / "a.tags").write_text("red, round")
    flags = [folder, "--model", exported, "--sentence", "--sidecar-extension=tags"]
    with serve_command(*flags, preamble=NO_TENSORFLOW) as (process, client):
        assert client.address.startswith("http://127.0.0.1:")
        assert client.get("health").status_code == 401
        client.headers["Authorization"] = f"Bearer {TOKEN}"
        expected = captioner.caption(photos, sentence=True)
        assert [record["caption"] for record in client.caption(*photos).json()] == expected
        tried = client.post("try", files={"image": photos[0].read_bytes()}).json()
        assert tried["candidates"][0]["caption"] == expected[0]
        cards = client.captioned()
        assert cards["a.png"]["caption"] == "red, round"
        assert cards["b.png"]["caption"] == captioner.caption(folder / "b.png", sentence=True)
        for options in ({"beam_size": 5}, {"match": True}):
            assert "export" in client.caption(photos[0], **options).json()["detail"]
        process.send_signal(signal.SIGINT)
        printed = "".join(process.communicate())
    assert process.returncode == 0 and "Traceback" not in printed and TOKEN not in printed


def test_every_confirmed_edit_survives_a_kill_in_the_midst_of_editing(exported, folder):
    confirmed = []

    def keep_editing(client):
        for number in itertools.count():
            assert client.edit(client.cards()["a.png"], f"edit {number}").ok
            confirmed.append(number)

    with ThreadPoolExecutor() as pool, serve_command(folder, "--model", exported) as (_, client):
        cards = client.cards()
        client.edit(cards["b.png"], "a draft", "unreviewed")
        client.edit(cards["c.png"], None, "skipped")
        editing = pool.submit(keep_editing, client)
        wait_until(lambda: len(confirmed) > 5)
    assert isinstance(editing.exception(), requests.RequestException)
    with serve_command(folder, "--model", exported) as (_, client):
        cards = client.cards()
        assert cards["a.png"]["caption"] in (f"edit {confirmed[-1]}", f"edit {confirmed[-1] + 1}")
        assert (cards["b.png"]["caption"], cards["c.png"]["status"]) == ("a draft", "skipped")
        assert client.edit(cards["a.png"], "after the restart").ok
    [example] = kc.load_dataset(folder).examples
    assert example.captions == ("after the restart",)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--host my-machine.invalid", "needs a token"),
        ("--token short", "16 to 256"),
        ("--port 70000", "Cannot listen"),
        ("--max-queue 0", "at least 1"),
        ("--template plain", "{caption}"),
        ("--rerank --no-match", "--no-match"),
        ("--sidecar-extension txt", "needs a FOLDER"),
        ("--encoding cp1250", "needs a FOLDER"),
        ("folder --encoding cp9", "unknown encoding"),
        ("folder --sidecar-extension jpg", "cannot end in .jpg"),
        ("absent", "no folder absent"),
        ("empty", "no images"),
    ],
)
def test_a_refusal_comes_before_the_model_loads(flags, cause, folder, capsys, monkeypatch):
    monkeypatch.chdir(folder.parent)
    monkeypatch.delenv("KERAS_CAPTION_TOKEN", raising=False)
    (folder.parent / "empty").mkdir()
    status, _, errors = tiny.command(capsys, "serve", "--port=0", "--model=absent", *flags.split())
    assert status == 2 and cause in errors


def test_a_port_in_use_is_refused(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, errors = tiny.command(capsys, "serve", "--port", taken.getsockname()[1])
    assert status == 2 and "in use" in errors


@pytest.mark.parametrize("flag", ["--match", "--rerank", "--beam-size=5"])
def test_what_an_export_cannot_do_is_refused_at_the_start(flag, exported, capsys):
    status, _, errors = tiny.command(capsys, "serve", "--port=0", "--model", exported, flag)
    assert status == 2 and "export" in errors
