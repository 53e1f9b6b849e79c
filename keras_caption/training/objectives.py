"""The targets of each stage: the references (cross-entropy), or the model's own captions (SCST)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from keras_caption.contract import CaptionModel
from keras_caption.decoding.rules import constraints_for
from keras_caption.decoding.search import SearchResult, search
from keras_caption.decoding.settings import Decoding
from keras_caption.metrics import Reward
from keras_caption.text import END, PAD, tokenize
from keras_caption.training.batches import Corpus, Shard
from keras_caption.training.devices import Devices
from keras_caption.training.settings import SelfCriticalStage
from keras_caption.training.updater import batch_features_spec

# Captions (B, N, T) and the weight (B, N) of each one's summed token losses.
Weighted = tuple[np.ndarray, np.ndarray]
# A weighted beam counts as its probability to this power. Under 1, the later beams still teach.
SHARPNESS = 0.5
# A masked caption counts as a candidate with this advantage.
REHEARSAL = 0.05


class CrossEntropy:
    """The references, with the same weight for every token."""

    def choose(
        self, shards: Sequence[Shard], features: Sequence[tf.Tensor], seed: Sequence[int]
    ) -> tuple[list[Weighted], float]:
        weighted = [(s.targets, np.full(s.targets.shape[:2], 1 / s.batch_tokens)) for s in shards]
        return weighted, 0.0


class SelfCritical:
    """SCST, as in LSTNet's Equation 18: each candidate is weighted by its advantage.

    No candidate holds a name, so a model that uses names also rehearses a masked caption.

    Attributes:
        captions: How many it chooses for each image.
    """

    def __init__(
        self,
        model: CaptionModel,
        corpus: Corpus,
        stage: SelfCriticalStage,
        max_length: int,
        devices: Devices,
        images: int,
    ) -> None:
        self.model, self.stage, self.masked = model, stage, corpus.masked
        self.captions = stage.count + bool(self.masked)
        self.reward = CorpusReward(corpus, stage.cider_weight, stage.bleu_weight, stage.count_end)
        how: dict[str, Any] = {"beam_size": stage.count}
        if stage.candidates == "sample":
            how = {"method": "sample", "temperature": stage.temperature}
        self.decodings = [Decoding(n_best=stage.count, max_length=max_length, **how)]
        if stage.baseline == "greedy":
            self.decodings.append(Decoding(method="greedy", max_length=max_length))
        self.constraints = constraints_for(self.decodings[0], corpus.vocabulary, max_length)
        signature = [
            batch_features_spec(model, images),
            tf.TensorSpec((images,), tf.int32),
            tf.TensorSpec((images,), tf.int32),
        ]
        self.xla = devices.uses_xla(model)
        self._search = devices.replicate(self._candidates, signature, self.xla)

    def _candidates(
        self, features: tf.Tensor, seeds: tf.Tensor, starts: tf.Tensor
    ) -> list[SearchResult]:
        # Inference mode, so that batch norms move once a step: in the pass under the tape.
        memory = self.model.encode(features)
        constraints = self.constraints._replace(start=starts[:, None])
        return [
            search(self.model, memory, how, seeds, self.xla, constraints) for how in self.decodings
        ]

    def choose(
        self, shards: Sequence[Shard], features: Sequence[tf.Tensor], seed: Sequence[int]
    ) -> tuple[list[Weighted], float]:
        """Search each shard. Return the weighted candidates, and their share of the reward."""
        offset = int(np.random.default_rng(seed).integers(2**30))
        seeds = [(offset + shard.images).astype("int32") for shard in shards]
        starts = [shard.starts for shard in shards]
        searched = self._search(list(zip(features, seeds, starts, strict=True)))
        weighted, mean_reward = [], 0.0
        for shard, (result, *greedy) in zip(shards, searched, strict=True):
            tokens = result.tokens.numpy()  # (B, N, T)
            rewards = self.reward(shard.images, tokens).astype("float64")  # (B, N)
            rival = self.reward(shard.images, greedy[0].tokens.numpy()) if greedy else None
            weights = np.isfinite(result.scores.numpy()) & shard.present[:, None]
            if self.stage.candidates == "weighted-beam":
                weights = beam_weights(result.scores.numpy(), weights)
            share = weights / (shard.batch_images * self.stage.count)
            chosen = tokens, share * advantages(rewards, weights, self.stage.baseline, rival)
            weighted.append(self._with_masked(chosen, shard, offset) if self.masked else chosen)
            mean_reward += float(np.sum(share * rewards))
        return weighted, mean_reward

    def _with_masked(self, chosen: Weighted, shard: Shard, turn: int) -> Weighted:
        """Add one of each image's masked captions, or padding if it has none."""
        tokens, weights = chosen
        added = np.full_like(tokens[:, :1], PAD)  # (B, 1, T)
        for row, image in zip(added, shard.images, strict=True):
            caption = np.roll(self.masked[image], turn, axis=0)[:1, : tokens.shape[-1]]
            row[: len(caption), : caption.shape[-1]] = caption
        weight = shard.present[:, None] * REHEARSAL / (shard.batch_images * self.stage.count)
        return np.concatenate([tokens, added], axis=1), np.concatenate([weights, weight], axis=1)


def beam_weights(log_probabilities: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Weigh each `present` beam (B, N), 1 on average, as in minimum risk training.

    With equal weights, a poor beam is pushed down as hard once it is improbable as before. That
    loss has no floor, and lowering it in the end ruins the model.
    """
    known = np.where(present, log_probabilities, np.finfo("float32").min).astype("float64")
    odds = present * np.exp(SHARPNESS * (known - known.max(axis=-1, keepdims=True)))
    return odds * present.sum(-1, keepdims=True) / np.maximum(odds.sum(-1, keepdims=True), 1)


def advantages(
    rewards: np.ndarray, weights: np.ndarray, baseline: str, greedy_rewards: np.ndarray | None
) -> np.ndarray:
    """Return `rewards` (B, N) less their baseline, a mean by the candidates' `weights`."""
    if baseline == "greedy":
        return rewards - greedy_rewards
    # Summing differences gives exactly zero for equal rewards, where subtracting a mean may not.
    lead = np.sum((rewards[:, :, None] - rewards[:, None]) * weights[:, None], axis=-1)
    rivals = weights.sum(axis=-1, keepdims=True) - weights * (baseline == "leave-one-out")
    return lead / np.maximum(rivals, 1e-9)


class CorpusReward(Reward):
    """A `Reward` against a corpus's references, on standard tokens whatever the model writes."""

    def __init__(
        self,
        corpus: Corpus,
        cider_weight: float = 1.0,
        bleu_weight: float = 1.0,
        count_end: bool = True,
    ) -> None:
        super().__init__(corpus.references, cider_weight, bleu_weight, count_end)
        self.corpus = corpus

    def __call__(self, image_indices: ArrayLike, candidates: ArrayLike) -> np.ndarray:
        if self.corpus.vocabulary.as_written:
            candidates = self._standard(np.asarray(candidates))
        return super().__call__(image_indices, candidates)

    def _standard(self, candidates: np.ndarray) -> np.ndarray:
        vocabulary = self.corpus.vocabulary
        rows = [
            self.corpus.scored_ids(tokenize(vocabulary.decode(ids), vocabulary.mode))
            + [END] * (END in ids)
            for ids in candidates.reshape(-1, candidates.shape[-1]).tolist()
        ]
        width = max(map(len, rows))
        padded = np.array([row + [PAD] * (width - len(row)) for row in rows], "int64")
        return padded.reshape(*candidates.shape[:2], width)
