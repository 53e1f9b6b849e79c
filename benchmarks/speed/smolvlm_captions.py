"""SmolVLM's captions of some images, as `benchmarks/naming.py` reads them.

.venv-peers/bin/python benchmarks/speed/smolvlm_captions.py imagen/*.jpg > captions.jsonl
"""

import json
import sys
from pathlib import Path

import peers

if __name__ == "__main__":
    paths = [Path(name) for name in sys.argv[1:]]
    for path, caption in zip(paths, peers.smolvlm()(paths), strict=True):
        print(json.dumps({"image": str(path), "caption": caption.strip().lower(), "names": []}))
