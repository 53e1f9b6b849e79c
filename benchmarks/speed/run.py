"""Time us and the peers side by side: `make bench`. docs/speed.md has the method and the results.

The contestants of a race are all set up first, and then take turns, so that a slow minute of the
machine is slow for each of them.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import photographs
import shapes

from keras_caption.cli.tensorflow_start import choose_kernels

Entry = tuple[str, dict[str, Any]]
DEPTHWISE = {"name": "lstnet", "lsa_depthwise": True}
RACES: dict[str, dict[str, Entry]] = {
    "decode_batch": {
        "ours": ("ours.decode", {"images": 50}),
        "transformers": ("peers.transformers_decode", {"images": 50}),
        "ctranslate2": ("peers.ctranslate2_decode", {"images": 50}),
    },
    "decode_single": {
        "ours": ("ours.decode", {"images": 1}),
        "transformers": ("peers.transformers_decode", {"images": 1}),
        "ctranslate2": ("peers.ctranslate2_decode", {"images": 1}),
        "xla": ("ours.decode", {"images": 1, "xla": True}),
    },
    "train": {"ours": ("ours.train", {}), "transformers": ("peers.transformers_train", {})},
    "reward": {"ours": ("ours.reward", {}), "pycocoevalcap": ("peers.pycocoevalcap_reward", {})},
    "merge": {
        "ours": ("ours.merge_train", {}),
        "prefix_expansion": ("ours.merge_by_prefix_expansion", {}),
    },
    **{
        f"extract_{backbone}": {
            "ours": ("ours.extract", {"backbone": backbone}),
            "transformers": ("peers.transformers_extract", {"backbone": backbone}),
        }
        for backbone in ("resnet50", "siglip")
    },
    "backbones": {
        backbone: ("ours.extract", {"backbone": backbone})
        for backbone in ("resnet50", "dinov2", "vit", "siglip2")
    },
    "lstnet_decode": {
        "dense, fused": ("ours.decode", {"images": 50, "name": "lstnet"}),
        "dense": ("ours.decode", {"images": 50, "name": "lstnet", "fused": False}),
        "depthwise, fused": ("ours.decode", {"images": 50, **DEPTHWISE}),
        "depthwise": ("ours.decode", {"images": 50, "fused": False, **DEPTHWISE}),
    },
    "lstnet_train": {
        "dense": ("ours.train", {"name": "lstnet"}),
        "depthwise": ("ours.train", DEPTHWISE),
    },
    **{
        f"batches_{channels}": {
            f"{threads} thread(s)": ("ours.batches", {"channels": channels, "threads": threads})
            for threads in (1, 2)
        }
        for channels in (768, 2048)
    },
    "scst": {
        "whole step": ("ours.scst_step", {}),
        "search": ("ours.decode", {"images": shapes.TRAIN_IMAGES}),
        "cross-entropy step": ("ours.train", {"tokens": shapes.STEPS}),
    },
}
WITH_PHOTOGRAPHS = ("first_caption", "trained", "photos", "large_photos")
# These take minutes a turn and warm up as they are set up, so each contestant has one turn.
LONG_RACES = ("photos", "large_photos")
FAST_PATHS = ("onnx", "bfloat16", "xla")  # Contestants that are ours too.
# Thread pools spin for a while after their work, which would slow the next contestant.
SETTLING_SECONDS = 0.2


def races_with_photographs(
    source: Path | None, model: str, folder: Path
) -> dict[str, dict[str, Entry]]:
    """The races of `WITH_PHOTOGRAPHS`. Their files are made in `folder`, unless they are there."""
    usual, large = photographs.folders(source, folder)
    onnx, int8 = photographs.exports(folder)
    one = ["-m", "keras_caption", "caption", str(min(Path(usual).iterdir()))]
    fast: dict[str, Entry] = {
        "onnx": ("ours.caption", {"photos": usual, "model": onnx}),
        "onnx int8": ("ours.caption", {"photos": usual, "model": int8}),
    }
    if photographs.has_bfloat16():
        fast["bfloat16"] = ("ours.caption", {"photos": usual, "precision": "bfloat16"})
    return {
        "first_caption": {
            "ours": ("ours.process", {"arguments": one}),
            "import": ("ours.process", {"arguments": ["-c", "import keras, tensorflow"]}),
            "onnx": ("ours.process", {"arguments": [*one, "--model", onnx]}),
        },
        "trained": {
            name: ("ours.decode_trained", {"model": model, "photos": usual, "forced": forced})
            for name, forced in (("natural stop", False), ("forced", True))
        },
        "photos": {
            "ours": ("ours.caption", {"photos": usual}),
            "blip": ("peers.blip_caption", {"photos": usual, "steps": photographs.steps(usual)}),
            "smolvlm": ("peers.smolvlm_caption", {"photos": usual}),
            **fast,
        },
        "large_photos": {"12 megapixels": ("ours.caption", {"photos": large})},
    }


def race(entries: dict[str, Entry], peer_python: str, rounds: int) -> dict[str, dict[str, float]]:
    """Each contestant's figures. With no `rounds`, they are those of its first call."""
    threads = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "TF_NUM_INTRAOP_THREADS")
    environment = os.environ | dict.fromkeys(threads, str(shapes.THREADS))
    laps: dict[str, list[list[float]]] = {name: [] for name in entries}
    with contextlib.ExitStack() as stack, tempfile.TemporaryFile("w+") as log:
        processes = {}
        for name, (work, arguments) in entries.items():
            python = peer_python if work.startswith("peers.") else sys.executable
            script = Path(__file__).with_name("contestant.py")
            command = [python, script, *work.split("."), json.dumps(arguments)]
            pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = subprocess.Popen(command, env=environment, text=True, stderr=log, **pipes)
            processes[name] = stack.enter_context(process)
            laps[name].append(lap(process, log))  # Alone, so that its compile time is its own.
        for _ in range(rounds and rounds + 1):
            for name, process in processes.items():
                time.sleep(SETTLING_SECONDS)
                laps[name].append(lap(process, log))
    results = {}
    for name, turns in laps.items():
        first, timed = turns[0][0], turns[2:] or turns
        median = statistics.median(seconds for seconds, _ in timed)
        results[name] = {
            "seconds": median,
            "compile_seconds": max(first - median, 0),
            "peak_megabytes": timed[-1][1],
        }
    return results


def lap(process: Any, log: Any) -> list[float]:
    print(file=process.stdin, flush=True)
    if answer := process.stdout.readline():
        return json.loads(answer)
    log.seek(0)
    raise SystemExit(f"{log.read()}\nA contestant failed: {process.args[2:]}")


def ratios(results: dict[str, dict[str, dict[str, float]]]) -> dict[str, float]:
    """The peer's time over ours."""
    seconds = {
        key: {n: each["seconds"] for n, each in race.items()} for key, race in results.items()
    }
    found = {
        f"{key}_vs_{name}": peer / race["ours"]
        for key, race in seconds.items()
        for name, peer in race.items()
        if "ours" in race and name != "ours" and not name.startswith(FAST_PATHS)
    }
    if first := seconds.get("first_caption"):
        found["first_caption_onnx_vs_import"] = first["import"] / first["onnx"]
    if photos := seconds.get("photos"):
        fastest = min(spent for name, spent in photos.items() if name.startswith(FAST_PATHS))
        found["photos_fast_vs_float32"] = photos["ours"] / fastest
    if backbones := [ratio for key, ratio in found.items() if key.startswith("extract_")]:
        found["extract_vs_transformers"] = min(backbones)
    if scst := seconds.get("scst"):
        budget = scst["search"] + 1.2 * scst["cross-entropy step"]
        found["scst_step_vs_budget"] = budget / scst["whole step"]
    if trained := seconds.get("trained"):
        found["natural_stop_vs_forced"] = trained["forced"] / trained["natural stop"]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", required=True, help="with benchmarks/speed/peers.txt")
    parser.add_argument("--run", default="starter", help="the model whose natural stop is timed")
    parser.add_argument("--photos", type=Path, help="real photographs, in place of drawn ones")
    parser.add_argument("--keep", type=Path, help="a folder for the photographs and exports")
    parser.add_argument("--only", nargs="+", metavar="RACE", choices=[*RACES, *WITH_PHOTOGRAPHS])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()
    choose_kernels()  # As the commands do. The contestants inherit it.
    races = dict(RACES)
    temporary = tempfile.TemporaryDirectory()
    if not args.only or set(args.only) & set(WITH_PHOTOGRAPHS):
        folder = args.keep or Path(temporary.name)
        races = races_with_photographs(args.photos, args.run, folder) | races
    results = {}
    print(f"{'race':18}{'contestant':20}{'median s':>10}{'compile s':>11}{'peak MB':>9}")
    for key in (key for key in races if key in (args.only or races)):
        results[key] = race(races[key], args.peer_python, 0 if key in LONG_RACES else args.rounds)
        for name, figures in results[key].items():
            median, compiling, peak = figures.values()
            print(f"{key:18}{name:20}{median:10.4f}{compiling:11.1f}{peak:9.0f}", flush=True)
    found = ratios(results)
    print(*(f"{key:40}{ratio:6.2f}" for key, ratio in found.items()), sep="\n")
    if args.json:
        args.json.write_text(json.dumps({"ratios": found, "races": results}, indent=2) + "\n")


if __name__ == "__main__":
    main()
