import errno
import os
import subprocess
import sys

import pytest

from keras_caption import files
from keras_caption.errors import StorageError
from keras_caption.progress import CaptionWarning

KILLED_WRITER = """
import os, pathlib, sys
from keras_caption.files import atomic_path
with atomic_path(pathlib.Path(sys.argv[1])) as draft:
    draft.write_text("half")
    os._exit(9)
"""


def test_the_next_writer_removes_a_killed_ones_draft_but_not_a_living_ones(tmp_path):
    with files.draft_folder(tmp_path) as living:
        subprocess.run([sys.executable, "-c", KILLED_WRITER, tmp_path / "a.txt"], check=False)
        assert len(list(tmp_path.iterdir())) == 2
        files._remove_abandoned_drafts.cache_clear()
        files.write_text(tmp_path / "b.txt", "whole")
        assert living.is_dir()
    assert [path.name for path in tmp_path.iterdir()] == ["b.txt"]


def test_an_empty_draft_is_removed_once_it_is_old(tmp_path):
    old, young, in_use = (tmp_path / f"{files.DRAFT_PREFIX}{name}" for name in "abc")
    for folder in (old, young, in_use / "unlocked"):
        folder.mkdir(parents=True)
    for folder in (old, in_use):
        os.utime(folder, (0, 0))
    files.write_text(tmp_path / "a.txt", "whole")
    assert set(tmp_path.iterdir()) == {young, in_use, tmp_path / "a.txt"}


def test_a_name_of_the_greatest_length_can_be_written(tmp_path):
    files.write_text(path := tmp_path / ("n" * 255), "whole")
    assert path.read_text() == "whole"


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_replaced_file_keeps_its_mode(mode, tmp_path):
    (path := tmp_path / "a.txt").write_text("old")
    path.chmod(mode)
    files.write_text(path, "new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", mode)


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOTSUP, errno.EAGAIN])
def test_a_file_system_with_no_locks_can_be_written(code, tmp_path, monkeypatch):
    def flock(*_):  # filelock 3.13 takes any of these for EAGAIN.
        raise OSError(code, "no locks")

    monkeypatch.setattr("fcntl.flock", flock)
    with pytest.warns(CaptionWarning, match="has no locks"), files.locked(tmp_path):
        files.write_text(tmp_path / "a.txt", "whole")
    assert {path.name for path in tmp_path.iterdir()} - {files.LOCK_NAME} == {"a.txt"}


def test_a_held_folder_is_refused_until_it_is_free(tmp_path):
    in_use = pytest.raises(StorageError, match="in use")
    with files.locked(tmp_path), in_use, files.locked(tmp_path):
        pass
    with files.locked(tmp_path):
        pass
