"""Refit what `export.py` wrote on JAX's default device, and compare it with the CPU's results.

    python benchmarks/replay/run.py FOLDER

It needs JAX 0.11 alone. The files are pickles, so run only those that you exported.
"""

import argparse
import gzip
import pickle
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend import backend

jax.config.update("jax_enable_x64", True)  # Seeds and step counts are int64.

State = dict[str, jax.Array]


class Program:
    """An exported function, compiled for this machine."""

    def __init__(self, module: str, state: list[Any], updated: list[str]) -> None:
        client, options = backend.get_backend(), backend.get_compile_options(1, 1)
        devices = jax.sharding.SingleDeviceSharding(jax.devices()[0])._internal_device_list
        self.executable = client.compile_and_load(module, devices, options)
        self.state = [item if isinstance(item, str) else jax.device_put(item) for item in state]
        self.updated = updated

    def __call__(self, state: State, *arguments: jax.Array) -> list[jax.Array]:
        """Its results. The variables that it changes are replaced in `state`."""
        captured = [state[item] if isinstance(item, str) else item for item in self.state]
        outputs = self.executable.execute([*arguments, *captured])
        results = len(outputs) - len(self.updated)
        state.update(zip(self.updated, outputs[results:], strict=True))
        return outputs[:results]


def milliseconds(work: Callable[[], Any], calls: int) -> float:
    """The median over five rounds of `calls` in a row, which may overlap as in training."""

    def one_round() -> float:
        start = time.perf_counter()
        jax.block_until_ready([work() for _ in range(calls)])
        return 1000 * (time.perf_counter() - start) / calls

    return float(np.median([one_round() for _ in range(6)][1:]))


def relative_error(found: Any, expected: Any) -> str:
    return f"{np.linalg.norm(np.subtract(found, expected)) / np.linalg.norm(expected):.0e}"


def row(case: dict, precision: str, programs: list[Program], calls: int) -> Iterator[str]:
    search, differentiate, update = programs
    state, on_cpu = jax.device_put(case["state"]), case["on_cpu"]
    features = jax.numpy.asarray(case["features"], precision.removeprefix("mixed_"))
    batch = jax.device_put(case["programs"][precision]["batch"])

    def step() -> jax.Array:
        *gradients, measures = differentiate(state, features, *batch)
        update(state, *gradients)
        return measures

    tokens, scores = search(state, features)
    *gradients, _ = differentiate(state, features, *batch)
    sampled = np.concatenate([np.array(g).ravel() for g in gradients])[:: case["stride"]]
    yield relative_error(sampled, on_cpu["gradients"])
    yield relative_error([step()[0] for _ in on_cpu["losses"]], on_cpu["losses"])
    yield relative_error(scores, on_cpu["scores"])
    yield f"{np.all(tokens == on_cpu['tokens'], axis=-1).sum()} of {len(tokens)}"
    yield f"{milliseconds(step, calls):.1f}"
    yield f"{milliseconds(lambda: search(state, features), calls):.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--calls", type=int, default=20, help="in each timed round")
    args = parser.parse_args()
    files = sorted(args.folder.glob("*.pickle.gz"))
    cases = {f.name.split(".")[0]: pickle.loads(gzip.decompress(f.read_bytes())) for f in files}
    parts = "search", "gradients", "update"
    device = jax.devices()[0]
    with ThreadPoolExecutor() as pool:  # All compile before any is timed.
        compiling = {
            (name, precision): [pool.submit(Program, **programs[part]) for part in parts]
            for name, case in cases.items()
            for precision, programs in case["programs"].items()
        }
    print(f"{device.device_kind}, JAX {jax.__version__}. Errors are against the CPU.\n")
    print(
        "| Model | Precision | Gradients | Losses | Scores | Same caption | Step, ms | Search, ms |"
    )
    print("|---" * 8 + "|")
    for (name, precision), futures in compiling.items():
        cells = row(cases[name], precision, [future.result() for future in futures], args.calls)
        print("|", " | ".join([f"`{name}`", precision, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
