"""`train` removes or replaces only what a run wrote."""

import contextlib
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from keras_caption import Run, load_dataset
from keras_caption.errors import StorageError
from keras_caption.experiments.run_folder import RUN_FILES, default_run
from keras_caption.experiments.runner import Runner
from tests import tiny

NEVER_OURS = [
    *("splits/train.txt", "splits/val.txt", "splits-2/test.txt", "notes.txt", ".lock"),
    *(".draft-1", "deep/er/.draft-7-model.keras", ".export-x/draft", ".keras-caption-draft-x/a"),
    *(
        "checkpoints/epoch-3.pt",
        "checkpoints/old/latest.npz",
        "tensorboard/a/events.out.tfevents.1",
    ),
]
LIKE_OURS = [*RUN_FILES, "tensorboard/events.out.tfevents.1.v2"]
CONTENTS = st.sampled_from([b"", b"{}", b'{"format_version": 1}', b"model: own\n"]) | st.binary()


def foreign(names):
    return st.dictionaries(st.sampled_from(names), CONTENTS, min_size=1)


class Started(Exception):
    pass


@pytest.fixture(scope="module")
def unsplit(tmp_path_factory):
    return tiny.sidecar_folder(tmp_path_factory.mktemp("unsplit"))


def start(out, data, **flags):
    """All that `train` does to a folder before its first step, which is where it removes things."""

    def stop(*_):
        raise Started

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Started):
        patch.setattr(Runner, "_train", stop)
        tiny.experiment(out, data=data, **flags).run()


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def contents(folder, names):
    return {name: (folder / name).read_bytes() for name in names}


@settings(max_examples=12)
@given(foreign(NEVER_OURS + LIKE_OURS))
@example({"config.yaml": b"model: own\n"})
@example({"checkpoints/epoch-3.pt": b"weights"})
def test_a_folder_of_other_files_is_left_as_it_was(unsplit, files):
    with tempfile.TemporaryDirectory() as name:
        fill(out := Path(name), files)
        for flags in ({}, {"overwrite": True}, {"resume": True}):
            is_in_the_way = not files.keys().isdisjoint(LIKE_OURS)
            refusal = pytest.raises(StorageError, match="is in the way")
            with refusal if is_in_the_way else contextlib.nullcontext():
                start(out, unsplit, **flags)
            assert contents(out, files) == files


@settings(max_examples=6)
@given(foreign(NEVER_OURS))
def test_overwriting_a_run_spares_what_was_added_to_it(unsplit, finished_run, files):
    with tempfile.TemporaryDirectory() as name:
        fill(out := shutil.copytree(finished_run.path, Path(name, "run")), files)
        start(out, unsplit, overwrite=True)
        assert contents(out, files) == files
        assert {path.name for path in Run(out).files()} == {"config.yaml", "inputs.json"}


def test_a_whole_run_leaves_them_too_and_saves_its_split_beside_the_users(unsplit, tmp_path):
    fill(tmp_path, files := dict.fromkeys(NEVER_OURS, b"mine"))
    run = tiny.experiment(tmp_path, tiny.QUICK, data=unsplit).run()
    assert contents(tmp_path, files) == files
    assert run.metrics["val"]["official_splits"] is False
    again = load_dataset(unsplit, split_lists=tmp_path / "splits-3")
    assert [e.id for e in again.split("val")] == [image["id"] for image in run.details["val"]]


def test_overwriting_removes_our_split_lists_unless_they_were_edited(unsplit, tmp_path):
    start(tmp_path, unsplit)
    start(tmp_path, unsplit, resume=True)
    (tmp_path / "splits/val.txt").write_text("edited")
    start(tmp_path, "demo", overwrite=True)
    assert [path.name for path in tmp_path.glob("splits*/*")] == ["val.txt"]


def test_the_default_folder_steps_over_somebody_elses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fill(tmp_path, {"runs/own/config.yaml": b"mine"})
    assert {default_run("own", latest).path.name for latest in (False, True)} == {"own-2"}
