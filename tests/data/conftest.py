import pytest


@pytest.fixture
def folder_of(tmp_path):
    """Write `{relative name: text or bytes}` and return the folder. Pictures may be empty."""

    def write(files, name="set"):
        root = tmp_path / name
        root.mkdir(exist_ok=True)
        for relative, content in files.items():
            path = root / relative
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return root

    return write


@pytest.fixture
def file_of(folder_of):
    return lambda content, name="captions.csv": folder_of({name: content}) / name
