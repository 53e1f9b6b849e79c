"""Real servers on loopback: on a thread of this process, or as the command."""

import contextlib
import json
import re
import threading
import time
from unittest import mock

import requests

from keras_caption.data import demo
from keras_caption.serving.app import address_of, create_app, listen, server_for
from keras_caption.serving.review.folder import Folder
from keras_caption.serving.review.session import Review
from keras_caption.serving.service import Service
from tests import tiny

PATIENCE = 60


class Client(requests.Session):
    """Sends what the page sends."""

    def __init__(self, address, service=None):
        super().__init__()
        self.address, self.service, self.trust_env = address, service, False

    def request(self, method, path, **options):
        return super().request(method, self.address + path, **options | {"timeout": PATIENCE})

    def caption(self, *paths, **fields):
        files = [("image", (path.name, path.read_bytes())) for path in paths]
        return self.post("caption", files=files, data=fields)

    def ask(self, path, body=None, **query):
        answer = self.request("GET" if body is None else "POST", path, json=body, params=query)
        assert answer.ok, answer.text
        return answer.json()

    def cards(self, **query):
        """By name, in the order of the list."""
        ids = self.ask("review/list", **query)["ids"]
        return {card["name"]: card for card in self.ask("review/cards", ids)["cards"]}

    def captioned(self):
        """The cards, once the work in the background is done."""

        def is_done():
            summary = self.ask("review/list")["summary"]
            assert not summary["problem"]
            return summary["captioned"] == summary["total"]

        wait_until(is_done)
        return self.cards()

    def edit(self, card, text, status="reviewed"):
        edit = {"id": card["id"], "version": card["version"], "status": status, "text": text}
        return self.post("review/edits", json=[edit])


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def on_disk(folder):
    records = map(json.loads, (folder / "reviewed.jsonl").read_text("utf-8").splitlines())
    return {record["image"]: record["caption"] for record in records}


def draw_pictures(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        demo.draw(demo.scene(name)).save(folder / name)
    return [folder / name for name in names]


@contextlib.contextmanager
def serving(
    captioner, folder=None, *, token=None, match=None, max_queue=32, encoding=None, **defaults
):
    """Gives a client. Uploads may have 1 MB."""
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(listen("127.0.0.1", 0))
        review = folder and Review(Folder(str(folder), encoding=encoding))
        if review:
            stack.callback(review.close)
        service = Service(captioner, "tiny", defaults, match, max_queue)
        stack.callback(service.close)
        if review:
            stack.callback(review.start(service, "tiny").close)
        server = server_for(create_app(service, review, token, max_upload=1))
        thread = threading.Thread(target=server.run, args=[[listener]])
        address = address_of(listener)
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        yield stack.enter_context(Client(address, service))


@contextlib.contextmanager
def held(service):
    """Keep the model's thread busy, so that requests wait in the queue."""
    begun, released = threading.Event(), threading.Event()
    service.batcher.submit("hold", lambda _: [begun.set() or released.wait()], [None], counts=False)
    assert begun.wait(PATIENCE)
    try:
        yield
    finally:
        released.set()


@contextlib.contextmanager
def slow(method="apply"):
    """A server on which this method of `Review` does not return before the block ends."""
    released, original = threading.Event(), getattr(Review, method)

    def waiting(*arguments):
        assert released.wait(PATIENCE)
        return original(*arguments)

    with mock.patch.object(Review, method, waiting):
        try:
            yield
        finally:
            released.set()


@contextlib.contextmanager
def serve_command(*arguments, preamble="pass"):
    """Gives the process and a client. At the end it is killed."""
    script = f"import sys; {preamble}; from keras_caption.cli import main; sys.exit(main())"
    with tiny.start_process("-c", script, "serve", *arguments, "--port=0") as process:
        try:
            printed = re.fullmatch(r"Serving at (\S+)\n", process.stdout.readline())
            assert printed, process.stderr.read()
            with Client(printed[1]) as client:
                yield process, client
        finally:
            process.kill()
