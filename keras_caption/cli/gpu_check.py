"""`gpu-check`: a table of what this machine's GPU learns, and how fast, to paste into a report."""

import argparse

from keras_caption.cli.tensorflow_start import start_tensorflow
from keras_caption.errors import ConfigError
from keras_caption.versions import versions

COLUMNS = ("Model", "Device", "Cross-entropy, steps/s", "SCST, steps/s", "Loss", "Reward", "As CPU")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add none, so that every report is of the same work."""


def run(args: argparse.Namespace) -> int:
    start_tensorflow()
    from keras_caption import hardware
    from keras_caption.experiments.gpu_check import trials

    hardware.prepare()
    if not hardware.gpus():
        raise ConfigError("TensorFlow sees no GPU. On Colab, choose one under Runtime.")
    print(", ".join(f"{package} {version}" for package, version in versions().items()), end="\n\n")
    _print_row(*COLUMNS)
    _print_row(*["---"] * len(COLUMNS))
    status = 0
    for trial, agrees in trials():
        rates = f"{trial.cross_entropy_steps_per_second:.1f}", f"{trial.scst_steps_per_second:.1f}"
        results = f"{trial.loss:.3f}", f"{trial.reward:.3f}", "yes" if agrees else "NO"
        _print_row(trial.model, trial.device, *rates, *results)
        status |= not agrees
    return status


def _print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
