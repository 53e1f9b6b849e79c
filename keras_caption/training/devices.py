"""One device, several, or a cluster, behind one small interface."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import tensorflow as tf

from keras_caption import hardware
from keras_caption.errors import ConfigError, TrainingError, reported_as
from keras_caption.training.settings import Runtime, Stage


class Devices:
    """The replicas that train together. Make it before any other TensorFlow work."""

    def __init__(self, runtime: Runtime) -> None:
        hardware.prepare()
        self.runtime = runtime
        self.gpus = hardware.gpus()
        self.strategy = _strategy(runtime.strategy, len(self.gpus))
        self.replicas: int = self.strategy.num_replicas_in_sync
        self.local: Sequence[str] = (
            self.strategy.extended.worker_devices if self.replicas > 1 else [""]
        )
        self.is_chief: bool = self.replicas == 1 or self.strategy.extended.should_checkpoint
        ids = self.strategy.experimental_distribute_values_from_function(
            lambda context: context.replica_id_in_sync_group
        )
        self.local_ids = list(map(int, self.strategy.experimental_local_results(ids)))
        self.precision: str = runtime.precision
        if runtime.precision == "auto":
            self.precision = next((f"mixed_{p}" for p in hardware.fast_precisions()), "float32")
        if runtime.xla is True and self.replicas > 1:
            raise ConfigError(
                "runtime.xla=true needs a single device: XLA cannot compile the exchanges between "
                "replicas. Set runtime.xla=auto or runtime.strategy=single."
            )

    def build(self, make: Callable[[str], keras.Model]) -> keras.Model:
        """Make a model on the replicas, given a function of its precision."""
        with self.strategy.scope():
            model = make(self.precision)
            is_open = self.runtime.precision == "auto" and self.precision == "mixed_bfloat16"
            if is_open and self.gpus and hardware.recurrences(model):
                # cuDNN would run bfloat16 in float32, which reaches no tensor core.
                self.precision = "mixed_float16"
                model = make(self.precision)
        return model

    def describe(self) -> str:
        kind = next((gpu.get("device_name", "GPU") for gpu in self.gpus), "CPU")
        where = kind if self.replicas == 1 else f"{self.replicas} replicas ({kind})"
        return f"{where}, {self.precision}"

    def check_batch_sizes(self, **stages: Stage) -> None:
        passes = self.runtime.accumulation
        for name, stage in stages.items():
            if stage.epochs and stage.batch_size % (self.replicas * passes):
                raise ConfigError(
                    f"{name}.batch_size is {stage.batch_size}, which does not divide evenly among "
                    f"{self.replicas} device(s) x {passes} pass(es) of runtime.accumulation."
                )

    def uses_xla(self, model: keras.Model) -> bool:
        return self.replicas == 1 and hardware.uses_xla(self.runtime.xla, model)

    def fuses_updates(self) -> bool:
        """Return True if XLA should compile the optimizer's update, which it speeds up a lot."""
        return self.replicas == 1 and self.runtime.xla is not False and hardware.has_xla()

    def replicate(
        self, function: Callable[..., Any], signature: Sequence[Any], xla: bool
    ) -> Callable[[Sequence[Sequence[Any]]], Sequence[Any]]:
        """Compile `function` to run on every replica.

        The result takes a list with each local replica's arguments, and gives their results.
        """

        def everywhere(arguments: Sequence[Sequence[Any]]) -> Sequence[Any]:
            local = self.strategy.experimental_distribute_values_from_function(
                lambda context: arguments[self.local_ids.index(context.replica_id_in_sync_group)]
            )
            results = self.strategy.run(function, tuple(local))
            return self.strategy.experimental_local_results(results)

        everywhere.__name__ = function.__name__
        specs = [[tuple(signature)] * len(self.local)]
        return tf.function(everywhere, input_signature=specs, jit_compile=xla, autograph=False)

    def total(self, values: Sequence[float]) -> list[float]:
        """Sum each of `values` over the workers. Every worker must call it at the same point."""
        if self.replicas == len(self.local):
            return list(values)
        share = tf.constant(values, tf.float64) / len(self.local)
        shares = self.strategy.experimental_distribute_values_from_function(lambda _: share)
        return list(self.strategy.reduce("SUM", shares, axis=None).numpy())

    def wait_for_all(self) -> None:
        self.total([0.0])

    def from_chief(self, values: Sequence[float]) -> list[float]:
        """Return the chief's `values`, so that workers cannot decide differently."""
        return self.total(values if self.is_chief else [0.0] * len(values))


@contextlib.contextmanager
def cluster_faults() -> Iterator[None]:
    """Report the loss of another worker as our own error."""
    try:
        yield
    except (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError) as error:
        raise TrainingError(
            "Lost touch with another worker. Start all of them again with --resume. "
            f"TensorFlow says: {error.message.strip().splitlines()[-1]}"
        ) from error


def _strategy(name: str, gpus: int) -> tf.distribute.Strategy:
    if name == "multi-worker" or (name == "auto" and _cluster_size() > 1):
        if _cluster_size() < 2:
            raise ConfigError("runtime.strategy=multi-worker needs 2 or more workers in TF_CONFIG.")
        return tf.distribute.MultiWorkerMirroredStrategy()
    if name == "mirrored" or (name == "auto" and gpus > 1):
        devices = tf.config.list_logical_devices("GPU" if gpus else "CPU")
        if len(devices) > 1:
            return tf.distribute.MirroredStrategy([device.name for device in devices])
    return tf.distribute.get_strategy()


def _cluster_size() -> int:
    failure = "TF_CONFIG is not a cluster's description in JSON"
    with reported_as(ConfigError, failure, ValueError, AttributeError, TypeError):
        cluster = json.loads(os.environ.get("TF_CONFIG") or "{}").get("cluster", {})
        return len(cluster.get("chief", [])) + len(cluster.get("worker", []))
