"""`POST /caption` and its neighbors, against the `caption` command and `Captioner`."""

import io
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from PIL import Image

import keras_caption as kc
from keras_caption import images
from keras_caption.errors import StorageError
from keras_caption.progress import CaptionWarning
from keras_caption.serving.service import Service
from tests import tiny
from tests.serving.servers import Client, held, serving, wait_until


@pytest.fixture(scope="module")
def client(captioner):
    with serving(captioner, max_queue=4) as client:
        yield client


def captions(answer):
    assert answer.ok, answer.text
    return [record["caption"] for record in answer.json()]


def sent_alone(client, *paths, **fields):
    with Client(client.address) as own:
        return own.caption(*paths, **fields)


@pytest.mark.parametrize("flags", [[], ["--n-best=2", "--match"]])
def test_the_records_are_those_of_the_caption_command(
    flags, captioner, photos, capsys, monkeypatch
):
    monkeypatch.chdir(photos[0].parent)
    monkeypatch.setattr(kc.Captioner, "load", lambda *_, **__: captioner)
    _, out, _ = tiny.command(capsys, "caption", *(p.name for p in photos), "--format=jsonl", *flags)
    with serving(captioner, **({"n_best": 2, "match": True} if flags else {})) as client:
        answer = client.caption(*photos).json()
    assert answer == [json.loads(line) for line in out.splitlines()]
    assert ("match" in answer[0]) == ("candidates" in answer[0]) == bool(flags)


@pytest.mark.parametrize(
    "options",
    [
        {"template": "ohwx, {caption}", "sentence": True},
        {"prefix": "the blue"},
        {"ban": ["right", "of"]},
        {"style": "ornate"},
        {"top_k": 5, "seed": 3},
    ],
    ids=lambda options: next(iter(options)),
)
def test_an_option_does_what_it_does_in_python(options, client, captioner, photos):
    expected = captioner.caption(photos, **options)
    assert captions(client.caption(*photos, **options)) == expected != captioner.caption(photos)


def test_options_can_stand_in_the_query(client, photos):
    answer = client.post("caption?prefix=the+blue", files={"image": photos[0].read_bytes()})
    assert captions(answer)[0].startswith("the blue ")


def test_a_request_overrides_the_servers_options(captioner, photos):
    with serving(captioner, template="ohwx {caption}", prefix="the", match=True) as client:
        assert captions(client.caption(photos[0]))[0].startswith("ohwx the ")
        [plain] = client.caption(photos[0], template="{caption}", prefix="", match=False).json()
    assert plain["caption"] == captioner.caption(photos[0]) and "match" not in plain


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"beam_sise": 2}, "beam_size"),
        ({"beam_size": "wide"}, "beam_size"),
        ({"beam_size": 10**6}, "beam_size"),
        ({"beam_size": [2, 3]}, "given 2 times"),
        ({"beam_size": 2, "top_k": 5}, "Leave one out"),
        ({"seed": 1}, "needs method sample"),
        ({"template": "no place"}, "{caption}"),
        ({"prefix": "zebra"}, "zebra"),
        ({"style": "gothic"}, "gothic"),
        ({"match": True}, "--match"),
    ],
)
def test_an_option_is_obeyed_or_refused(options, cause, client, photos):
    answer = client.caption(photos[0], **options)
    assert answer.status_code == 422 and cause in answer.json()["detail"]


def test_a_bad_picture_is_named_with_its_cause(client, photos, tmp_path):
    whole = photos[1].read_bytes()
    for content, cause in [
        (b"", "empty"),
        (b"<svg/>", "not an image"),
        (whole[:900], "truncated"),
    ]:
        (tmp_path / "bad.jpg").write_bytes(content)
        answer = client.caption(photos[0], tmp_path / "bad.jpg")
        assert answer.status_code == 422
        assert "bad.jpg" in answer.json()["detail"] and cause in answer.json()["detail"]
    assert client.caption(photos[0]).ok


def test_a_request_without_a_picture_is_told_how_to_send_one(client):
    for status, request in [(415, {"json": {}}), (422, {"files": {"photo": b"x"}})]:
        answer = client.post("caption", **request)
        assert answer.status_code == status and "named 'image'" in answer.json()["detail"]
    form = {"Content-Type": "multipart/form-data; boundary=x"}
    assert client.post("caption", data=b"no form", headers=form).status_code == 400


def test_no_address_is_fetched_and_no_path_is_read(client, photos):
    with socket.create_server(("127.0.0.1", 0)) as mock_site:
        address = f"http://127.0.0.1:{mock_site.getsockname()[1]}/a.png"
        for named in (address, str(photos[0])):
            for part in ((None, named), (named, named)):
                assert client.post("caption", files={"image": part}).status_code == 422
        mock_site.setblocking(False)
        with pytest.raises(BlockingIOError):
            mock_site.accept()


def test_too_many_bytes_pictures_or_pixels_get_413(client, photos, monkeypatch):
    head = b'--x\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'
    form = {"Content-Type": "multipart/form-data; boundary=x"}
    monkeypatch.setattr(images, "MAX_PIXELS", 10**5)
    Image.new("1", (400, 400)).save(large := io.BytesIO(), "PNG")
    answers = [
        ("1 MB", client.post("caption", files={"image": bytes(10**6)})),
        ("1 MB", client.post("caption", data=iter([head, bytes(10**6)]), headers=form)),
        ("4 images", client.caption(*[photos[0]] * 5)),
        ("pixels", client.post("caption", files={"image": large.getvalue()})),
    ]
    for limit, answer in answers:
        assert answer.status_code == 413 and limit in answer.json()["detail"]


def test_a_full_queue_gets_503_and_then_recovers(client, photos):
    with ThreadPoolExecutor() as pool, held(client.service):
        waiting = pool.submit(sent_alone, client, *photos)
        wait_until(lambda: client.ask("health")["waiting"] == 3)
        refused = client.caption(*photos[:2])
    assert refused.status_code == 503 and int(refused.headers["Retry-After"]) > 0
    assert waiting.result().ok and client.caption(*photos[:2]).ok


def test_waiting_requests_share_a_batch_but_not_their_answers(client, captioner, photos, tmp_path):
    (bad := tmp_path / "bad.png").write_text("no image")
    asked = [(photos[0], {}), (photos[1], {"sentence": True}), (photos[2], {"prefix": "of"})]
    with (
        mock.patch.object(captioner, "generate", wraps=captioner.generate) as stream,
        ThreadPoolExecutor(4) as pool,
        held(client.service),
    ):
        answers = [pool.submit(sent_alone, client, path, **fields) for path, fields in asked]
        refusal = pool.submit(sent_alone, client, bad)
        wait_until(lambda: client.ask("health")["waiting"] == 4)
    assert sorted(len(call.args[0]) for call in stream.call_args_list) == [1, 3]
    assert refusal.result().status_code == 422
    for (path, fields), answer in zip(asked, answers, strict=True):
        assert captions(answer.result()) == [captioner.caption(path, **fields)]


def test_a_batch_that_fails_does_not_stop_the_next(client, captioner, photos):
    with mock.patch.object(captioner, "generate", side_effect=MemoryError):
        assert sent_alone(client, photos[0]).status_code == 500
    assert client.caption(photos[0]).ok


def test_a_match_model_that_cannot_load_stops_only_a_server_that_was_told_to_match(model_file):
    captioner, pretrained = kc.Captioner.load(model_file), mock.Mock(source="some/backbone")

    def stream(_, options):
        if options.match:
            raise StorageError("There is no network.")
        return []

    captioner.generate, captioner.backend.backbone_specs = stream, lambda: [pretrained]
    with pytest.warns(CaptionWarning, match="no network"), serving(captioner) as client:
        assert "could not be loaded" in client.ask("about")["no_match"]
    with pytest.raises(StorageError):
        Service(captioner, "tiny", {}, True, 4)


def test_health_and_the_openapi_description(client, photos):
    assert client.ask("health") == {"status": "ok", "model": "tiny", "waiting": 0}
    described = client.ask("openapi.json")
    assert set(described["paths"]) == {"/caption", "/health"}
    post = described["paths"]["/caption"]["post"]
    form = post["requestBody"]["content"]["multipart/form-data"]["schema"]
    assert {"image", "template", "prefix", "ban", "sentence", "match"} <= set(form["properties"])
    assert {"200", "413", "422", "503"} <= set(post["responses"])
    [record] = client.caption(photos[0], n_best=2).json()
    assert set(record) <= set(described["components"]["schemas"]["Record"]["properties"])
