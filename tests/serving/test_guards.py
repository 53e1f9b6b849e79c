"""Who may ask, and which files a server touches."""

import os
import shutil

import pytest

from keras_caption.errors import StorageError
from keras_caption.serving.review.folder import Folder
from keras_caption.serving.review.session import Review
from tests.serving.servers import Client, draw_pictures, serving

TOKEN = "a-token-for-the-tests"
PATHS = ["", "health", "openapi.json", "about", "page/main.js", "review/list"]


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    return [draw_pictures(tmp_path_factory.mktemp("guarded"), "a.png")[0] for _ in range(2)]


@pytest.fixture(scope="module")
def client(captioner, pictures):
    with serving(captioner, pictures[0].parent) as client:
        yield client


@pytest.fixture(scope="module")
def locked(captioner, pictures):
    with serving(captioner, pictures[1].parent, token=TOKEN) as client:
        yield client


@pytest.fixture
def outside(tmp_path):
    """Files beside the folder, which must stay as they are."""
    [picture] = draw_pictures(tmp_path / "outside", "d.png")
    picture.with_suffix(".txt").write_text("private")
    before = {file: file.read_bytes() for file in picture.parent.iterdir()}
    yield picture.parent
    assert {file: file.read_bytes() for file in picture.parent.iterdir()} == before


def statuses(client, **headers):
    return {client.get(path, headers=headers).status_code for path in PATHS}


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:1", "127.0.0.1:8000", "[::1]:8000"])
def test_a_loopback_host_is_served(host, client):
    assert (
        statuses(client, Host=host) == statuses(client, Host=host, Origin=f"http://{host}") == {200}
    )


@pytest.mark.parametrize(
    "host", ["site.test", "localhost.site.test", "127.0.0.1.site.test", "site.test@localhost", "["]
)
def test_another_host_is_refused(host, client):
    assert statuses(client, Host=host) == {403}


@pytest.mark.parametrize("origin", ["http://site.test", "null", "http://127.0.0.1:1"])
def test_another_origin_is_refused_even_with_the_token(origin, client, locked):
    headers = {"Origin": origin, "Authorization": f"Bearer {TOKEN}"}
    assert statuses(client, **headers) == statuses(locked, **headers) == {403}
    for path in ("caption", "review/edits"):
        assert client.post(path, json=[], headers=headers).status_code == 403


def test_a_token_is_needed_for_everything(locked):
    for wrong in ("", "Bearer", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", "Bearer é"):
        assert statuses(locked, Authorization=wrong) == {401}
    assert locked.get(f"health?token={TOKEN}").status_code == 401
    assert locked.post("caption").status_code == 401
    assert statuses(locked, Authorization=f"Bearer {TOKEN}", Host="my-machine.test") == {200}


def test_a_browser_trades_the_token_for_a_cookie(locked):
    with Client(locked.address) as browser:
        assert browser.get("?token=wrong").status_code == 401
        answer = browser.get(f"?token={TOKEN}")
        assert answer.ok and TOKEN not in answer.url
        assert "HttpOnly" in answer.history[0].headers["Set-Cookie"]
        assert statuses(browser) == {200}


def test_the_page_may_not_be_framed_or_load_from_elsewhere(client):
    policy = client.get("").headers["Content-Security-Policy"]
    assert "default-src 'self'" in policy and "frame-ancestors 'none'" in policy


@pytest.mark.parametrize(
    "path",
    ["page/..%2fapp.py", "review/images/a.png/preview", "review/images/..%2fa.png/preview"],
)
def test_a_path_in_an_address_finds_no_file(path, client):
    assert client.get(path).status_code == 404


def test_links_and_pipes_are_not_listed(captioner, folder, outside):
    (folder / "linked.png").symlink_to(outside / "d.png")
    (folder / "linked").symlink_to(outside)
    os.mkfifo(folder / "pipe.png")
    with serving(captioner, folder) as client:
        assert list(client.captioned()) == ["a.png", "b.png", "c.png", "deep/d.png"]


@pytest.mark.parametrize("target", ["d.txt", "absent.txt"])
def test_a_linked_sidecar_is_neither_read_nor_written(target, reviewing, folder, outside):
    writings = reviewing.ask("review/sidecars")["writings"]
    (folder / "a.txt").symlink_to(outside / target)
    card = reviewing.cards()["a.png"]
    assert card["sidecar"] is None and "symbolic link" in card["error"]
    [failure] = reviewing.ask("review/sidecars", writings)["failures"]
    [refusal] = reviewing.ask("review/sidecars")["refusals"]
    assert "symbolic link" in failure and refusal == failure
    assert (folder / "a.txt").is_symlink()


def test_a_folder_that_becomes_a_link_is_not_followed(reviewing, folder, outside):
    key = reviewing.cards()["deep/d.png"]["id"]
    writings = reviewing.ask("review/sidecars")["writings"]
    assert reviewing.get(f"review/images/{key}/preview").ok
    shutil.rmtree(folder / "deep")
    (folder / "deep").symlink_to(outside)
    assert "symbolic link" in reviewing.get(f"review/images/{key}/preview").json()["detail"]
    assert "deep/d.png" not in reviewing.cards()
    assert len(reviewing.ask("review/sidecars", writings)["failures"]) == 1


def test_a_request_cannot_choose_where_a_sidecar_goes(reviewing, folder, outside):
    [writing, *_] = reviewing.ask("review/sidecars")["writings"]
    reviewing.ask("review/sidecars", [writing | {"name": "../outside/new.txt"}])
    assert (folder / "a.txt").exists()
    for extension in ("txt/../../outside/new.txt", "png"):
        answer = reviewing.post("review/sidecars", json=[writing], params={"extension": extension})
        assert answer.status_code == 422


@pytest.mark.parametrize(
    ("name", "target"),
    [("reviewed.jsonl", "d.txt"), (".keras-caption", ""), (".keras-caption/review.sqlite", "new")],
)
def test_a_review_is_not_kept_behind_a_link(name, target, folder, outside):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).symlink_to(outside / target)
    with pytest.raises(StorageError, match="symbolic link"):
        Review(Folder(str(folder)))
