"""Run notebooks from their first cell, and save them with their outputs.

    python tools/run_notebooks.py notebooks/*.ipynb

Each runs in an empty folder with an empty cache, so it finds none of your images or runs.
Standard error, with its progress bars, and TensorFlow's notices are shown here and not saved.
"""

import argparse
import hashlib
import os
import re
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbformat import NotebookNode

NOTICE = re.compile(r"^WARNING:tensorflow:.*\n", re.MULTILINE)  # In a notebook, on standard output.
WIDGET = "application/vnd.jupyter.widget-view+json"  # A progress bar, where ipywidgets is there.


def code_checksum(notebook: NotebookNode) -> str:
    """Saved with the outputs, so that a test can tell when the code has changed since."""
    code = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    return hashlib.sha256("\0".join(code).encode()).hexdigest()[:16]


def execute(notebook: NotebookNode) -> None:
    with tempfile.TemporaryDirectory() as folder:
        resources = {"metadata": {"path": folder}}
        client = NotebookClient(notebook, resources=resources, record_timing=False)
        client.execute(env=os.environ | {"KERAS_CAPTION_CACHE": str(Path(folder, "cache"))})
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = _tidied(cell.outputs)
    notebook.metadata.pop("widgets", None)
    notebook.metadata.executed_code = code_checksum(notebook)


def _tidied(outputs: list[NotebookNode]) -> list[NotebookNode]:
    kept: list[NotebookNode] = []
    for output in outputs:
        if output.get("name") == "stderr":
            sys.stderr.write(output.text)
        elif output.get("name") == "stdout":
            sys.stderr.writelines(NOTICE.findall(output.text))
            output.text = NOTICE.sub("", output.text)
            if kept and kept[-1].get("name") == "stdout":
                kept[-1].text += output.text
            elif output.text:
                kept.append(output)
        elif WIDGET not in output.data:
            if "image/png" in output.data:
                output.data.pop("image/jpeg", None)  # Pillow offers each picture in both forms.
            kept.append(output)
    return kept


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("notebooks", nargs="+", type=Path)
    for path in parser.parse_args().notebooks:
        notebook = nbformat.read(path, as_version=4)
        execute(notebook)
        nbformat.write(notebook, path)


if __name__ == "__main__":
    main()
