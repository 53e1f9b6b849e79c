"""Flickr8k's download, from a server that the test starts on the loopback interface."""

import hashlib
import io
import random
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pooch
import pytest

from keras_caption.data import download, load_dataset
from keras_caption.errors import DataError

PICTURE = random.Random(0).randbytes(300_000)


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


TEXT, PICTURES = "Flickr8k_text.zip", "Flickr8k_Dataset.zip"
ARCHIVES = {
    TEXT: zipped(
        {
            "Flickr8k.token.txt": "a.jpg#0\tA dog\nb.jpg#0\tA cat\nc.jpg#0\tA cow\n",
            "Flickr_8k.trainImages.txt": "a.jpg",
            "Flickr_8k.devImages.txt": "b.jpg",
            "Flickr_8k.testImages.txt": "c.jpg",
        }
    ),
    PICTURES: zipped({"Flicker8k_Dataset/a.jpg": PICTURE, "__MACOSX/._a.jpg": ""}),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.lstrip("/")
        self.server.requests.append(name)
        fault = self.server.faults.pop(0) if self.server.faults and name == PICTURES else None
        body = ARCHIVES[name]
        self.send_response(503 if fault == "busy" else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        sent = {"cut": body[: len(body) // 2], "corrupt": body[::-1], "busy": b""}
        self.wfile.write(sent.get(fault, body))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    for name, data in ARCHIVES.items():
        monkeypatch.setitem(download.SHA256, name, hashlib.sha256(data).hexdigest())
    monkeypatch.setattr(pooch.core, "time", SimpleNamespace(sleep=lambda seconds: None))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.faults = [], []
        monkeypatch.setenv("KERAS_CAPTION_FLICKR8K_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("KERAS_CAPTION_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def first_picture():
    return load_dataset("flickr8k").split("train")[0].path.read_bytes()


def test_it_is_downloaded_once(server):
    assert first_picture() == first_picture() == PICTURE
    assert server.requests == [TEXT, PICTURES]


def test_work_on_text_fetches_no_pictures(server, file_of):
    assert load_dataset("flickr8k", need_images=False).find("c").split == "test"
    assert load_dataset(file_of("b.jpg,A cat"), split_lists="flickr8k").find("b").split == "val"
    assert server.requests == [TEXT]


@pytest.mark.parametrize("faults", [["cut"], ["corrupt"], ["busy"]])
def test_a_fault_is_survived(server, faults):
    server.faults += faults
    assert first_picture() == PICTURE


def test_a_failed_download_is_made_good_by_the_next_run(server):
    server.faults += ["cut", "busy", "busy"]
    with pytest.raises(DataError, match=r"503.*Run the command again"):
        load_dataset("flickr8k")
    assert first_picture() == PICTURE


def test_a_wrong_checksum_is_never_unpacked(server, tmp_path):
    server.faults += ["corrupt"] * 3
    with pytest.raises(DataError, match="does not match the known hash"):
        load_dataset("flickr8k")
    assert not list(tmp_path.rglob("*Flickr8k_Dataset*"))


def test_archives_put_there_by_hand_are_used_and_kept(server, folder_of):
    root = folder_of({f"datasets/flickr8k/{n}": data for n, data in ARCHIVES.items()}, "cache")
    assert first_picture() == PICTURE
    assert server.requests == []
    assert {file.name: file.read_bytes() for file in root.rglob("*.zip")} == ARCHIVES


def test_another_file_of_that_name_is_not_replaced(server, folder_of):
    file = folder_of({f"datasets/flickr8k/{TEXT}": "mine"}, "cache") / "datasets/flickr8k" / TEXT
    with pytest.raises(DataError, match="wrong checksum"):
        load_dataset("flickr8k")
    assert file.read_text() == "mine"


@pytest.mark.parametrize("name", ["../out.txt", "a/../../out.txt", "{}/out.txt"])
def test_an_archive_cannot_write_outside_its_folder(server, monkeypatch, tmp_path, name):
    data = zipped({name.format(tmp_path): ""})
    monkeypatch.setitem(ARCHIVES, TEXT, data)
    monkeypatch.setitem(download.SHA256, TEXT, hashlib.sha256(data).hexdigest())
    folder = download.fetch_flickr8k(with_images=False)
    [written] = tmp_path.rglob("out.txt")
    assert folder / "Flickr8k_text" in written.parents
