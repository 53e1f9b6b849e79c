import sys
import textwrap

import pytest

from keras_caption.metrics import spice


@pytest.fixture
def install_java(tmp_path, monkeypatch):
    """Hide the real Java, and give a way to put a Python script in its place."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.delenv(spice.JAVA_VARIABLE, raising=False)

    def install(script):
        java = folder / "java"
        java.write_text(f"#!{sys.executable}\nimport sys\n{textwrap.dedent(script)}")
        java.chmod(0o755)
        return java

    return install
