"""One batched search for every model and ensemble: beam, greedy and sampled.

The loop works on fixed buffers updated with `tf.where`, a form that XLA, ONNX and LiteRT all take.
Without XLA it also drops finished images from the batch.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import tensorflow as tf

from keras_caption.contract import CaptionModel, Memory, State, image_count
from keras_caption.decoding.rules import (
    IMPOSSIBLE,
    Constraints,
    Prompts,
    allowed_logits,
    sampling_logits,
)
from keras_caption.decoding.settings import CONSTRAINTS, Decoding
from keras_caption.errors import ConfigError
from keras_caption.text import END, PAD, START

# The score of a place that holds no caption yet.
EMPTY_SCORE = 2 * IMPOSSIBLE
# Dropping images copies the others' memory and state, so it waits until this share is finished.
MIN_DROPPED_SHARE = 0.1
BLOCK = 64


class SearchResult(NamedTuple):
    """The `n_best` captions of each image. Beams come best first.

    Attributes:
        tokens: (B, n_best, T): words, the end token if it was reached, then padding.
        scores: (B, n_best): log-probability / length ** length_penalty. It is -inf where the
            vocabulary and the rules leave fewer captions than were asked for.
    """

    tokens: tf.Tensor
    scores: tf.Tensor


class Beams(NamedTuple):
    """Hypotheses (B, N). One that has ended keeps its score, and competes with the others."""

    tokens: tf.Tensor
    last: tf.Tensor
    log_probability: tf.Tensor
    length: tf.Tensor
    ended: tf.Tensor


class SearchState(NamedTuple):
    """The state of a batch's search before step `index`."""

    index: tf.Tensor
    beams: Beams
    # Kept apart from the beam, where a finished caption can lose its place to one that ends worse.
    finished: SearchResult
    state: State
    # The images' `Prompts`, if there are any.
    prompts: Any = ()


# One step, from the memory, the seeds and the progress so far.
Advance = Callable[[Memory, tf.Tensor, SearchState], SearchState]


def search(
    model: CaptionModel,
    memory: Memory,
    decoding: Decoding,
    seeds: tf.Tensor | None = None,
    fixed_shapes: bool = True,
    constraints: Constraints | None = None,
    prompts: Prompts | None = None,
) -> SearchResult:
    """Caption encoded images. Trace it in a `tf.function` for speed.

    Args:
        model: A model or an ensemble.
        memory: What its `encode` gave.
        decoding: The settings. Those in `compiled.INPUTS` may be scalar tensors.
        seeds: (B,) int32, for sampling. With its own seed, an image's samples do not depend on
            which others share its batch. By default, its place in the batch.
        fixed_shapes: XLA and exports need them. Other graphs are faster without, most of all if
            traced for any batch size, so that they can drop images.
        constraints: What `constraints_for` makes of `decoding`'s style, prefix and banned words.
        prompts: The names to write around. A cue is free: it adds nothing to score or length.
    """
    if constraints is None and any(getattr(decoding, name) for name in CONSTRAINTS):
        raise ConfigError(
            "A style, a prefix or banned words need `constraints`, which has their ids."
        )
    model = model if fixed_shapes else model.for_search()
    steps = min(decoding.max_length or model.max_length, model.max_length)
    shape = (image_count(memory), decoding.hypotheses)
    seeds = tf.range(shape[0]) if seeds is None else seeds
    # Beams start alike, so only the first may grow: the rest would repeat its words.
    head_start = [0.0] + [0.0 if decoding.method == "sample" else IMPOSSIBLE] * (shape[1] - 1)
    beams = Beams(
        tokens=tf.fill((*shape, steps), PAD),
        last=tf.zeros(shape, tf.int32) + (constraints.start if constraints else START),
        log_probability=tf.zeros(shape) + head_start,
        length=tf.zeros(shape) - (tf.cast(prompts.cue != PAD, tf.float32) if prompts else 0),
        ended=tf.zeros(shape, tf.bool),
    )
    best = (shape[0], decoding.n_best)
    finished = SearchResult(tf.fill((*best, steps), PAD), tf.fill(best, EMPTY_SCORE))
    init_state = model.init_state if fixed_shapes else model.init_growing_state
    state = init_state(memory, shape[1], steps)
    start = SearchState(tf.constant(0), beams, finished, state, prompts or ())
    advance = partial(_advance, model, decoding, constraints)
    if not fixed_shapes and model.can_drop_images() and _has_any_batch_size(memory):
        tokens, scores = _run_dropping(model, advance, memory, decoding, seeds, start)
    else:
        tokens, scores = _result(_run(advance, memory, decoding, seeds, start, 0), decoding)
    return SearchResult(tokens, tf.where(scores > IMPOSSIBLE / 2, scores, float("-inf")))


def _run(
    advance: Advance,
    memory: Memory,
    decoding: Decoding,
    seeds: tf.Tensor,
    start: SearchState,
    left: tf.Tensor | float,
) -> SearchState:
    """Take steps until at most `left` images are unfinished."""

    def continues(now: SearchState) -> tf.Tensor:
        return tf.reduce_sum(tf.cast(_unfinished(now, decoding), tf.float32)) > left

    def step(now: SearchState) -> list[SearchState]:
        return [advance(memory, seeds, now)]

    return tf.while_loop(continues, step, [start], _free_where_empty([start]))[0]


def _run_dropping(
    model: CaptionModel,
    advance: Advance,
    memory: Memory,
    decoding: Decoding,
    seeds: tf.Tensor,
    start: SearchState,
) -> SearchResult:
    """Search, dropping finished images. `places` are the others' rows in the first batch."""

    def stretch(
        found: SearchResult, places: tf.Tensor, memory: Memory, seeds: tf.Tensor, now: SearchState
    ) -> tuple:
        left = (1 - MIN_DROPPED_SHARE) * tf.cast(tf.size(places), tf.float32)
        now = _run(advance, memory, decoding, seeds, now, left)
        write = partial(tf.tensor_scatter_nd_update, indices=places)
        found = tf.nest.map_structure(
            lambda whole, part: write(whole, updates=part), found, _result(now, decoding)
        )
        keep = partial(tf.gather, indices=tf.reshape(tf.where(_unfinished(now, decoding)), [-1]))
        *given, beams, finished, prompts = tf.nest.map_structure(
            keep, (places, memory, seeds, now.beams, now.finished, now.prompts)
        )
        state = model.map_images(keep, now.state)
        return found, *given, SearchState(now.index, beams, finished, state, prompts)

    places = tf.range(tf.size(seeds))[:, None]
    first = start.finished, places, memory, seeds, start
    return tf.while_loop(
        lambda _, places, *__: tf.size(places) > 0, stretch, first, _free_where_empty(first)
    )[0]


def _unfinished(now: SearchState, decoding: Decoding) -> tf.Tensor:
    """Return, for each image (B,), whether more steps could change its result."""
    steps = now.beams.tokens.shape[-1]
    # Log-probability only falls, so a beam can at best keep it and grow to the limit.
    upper_bound = _score(now.beams.log_probability, float(steps), decoding)
    can_win = ~now.beams.ended & (upper_bound > now.finished.scores[:, -1:])
    return (now.index < steps) & tf.reduce_any(can_win, axis=1)


def _advance(
    model: CaptionModel,
    decoding: Decoding,
    constraints: Constraints | None,
    memory: Memory,
    seeds: tf.Tensor,
    now: SearchState,
) -> SearchState:
    index, beams, finished, state, prompts = now
    logits, state = model.step(memory, state, beams.last, index)
    logits = tf.ensure_shape(logits, (None, decoding.hypotheses, model.vocabulary_size))
    logits = tf.cast(logits, tf.float32)
    normalizer = log_normalizer(logits)
    logits = allowed_logits(logits, beams.tokens, index, decoding, constraints, prompts)
    if decoding.method == "sample":
        words = _draw(sampling_logits(logits, decoding), seeds, index, decoding.seed)[..., None]
        words, chosen = _cued(now, words, tf.gather(logits, words, batch_dims=2) - normalizer)
        beams = _append(beams, words[..., 0], chosen[..., 0], index)
        return SearchState(index + 1, beams, finished, state, prompts)
    # Only a beam's own best words can survive, so only those need normalizing and ranking.
    best, words = top_words(logits, min(decoding.hypotheses, model.vocabulary_size))
    parents, words, chosen = _survivors(beams, *_cued(now, words, best - normalizer), decoding)
    if decoding.hypotheses > 1:
        beams, state = take(beams, parents), model.reorder(state, parents)
    beams = _append(beams, words, chosen, index)
    finishes = (beams.last == END) | (~beams.ended & (index == beams.tokens.shape[-1] - 1))
    finished = _best_finished(finished, beams, finishes, decoding)
    return SearchState(index + 1, beams, finished, state, prompts)


def _cued(
    now: SearchState, words: tf.Tensor, log_probabilities: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """At the first step, replace an image's continuations (B, N, K) by its cue, if it has one."""
    if not now.prompts:
        return words, log_probabilities
    cue = now.prompts.cue[..., None]
    is_due = (cue != PAD) & (now.index == 0)
    only_once = [0.0] + [IMPOSSIBLE] * (words.shape[-1] - 1)
    return tf.where(is_due, cue, words), tf.where(is_due, only_once, log_probabilities)


def _result(now: SearchState, decoding: Decoding) -> SearchResult:
    if decoding.method != "sample":
        return now.finished
    beams = now.beams
    return SearchResult(beams.tokens, _score(beams.log_probability, beams.length, decoding))


def _has_any_batch_size(memory: Memory) -> bool:
    parts = tf.nest.flatten(memory)
    return all(tf.is_tensor(part) and part.shape.rank and part.shape[0] is None for part in parts)


def _free_where_empty(nest: Any) -> Any:
    return tf.nest.map_structure(
        lambda part: tf.TensorShape([size or None for size in part.shape]), nest
    )


def _score(log_probability: tf.Tensor, length: tf.Tensor | float, decoding: Decoding) -> tf.Tensor:
    score = log_probability / tf.maximum(length, 1.0) ** decoding.length_penalty
    # Where the rules leave no caption, the one that got furthest is shown.
    return tf.where(log_probability > IMPOSSIBLE / 2, score, IMPOSSIBLE + 1024 * length)


def _survivors(
    beams: Beams, words: tf.Tensor, log_probabilities: tf.Tensor, decoding: Decoding
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Choose the best N of the continuations (B, N, K): parents, words, log-probabilities."""
    choices = words.shape[-1]
    stay_once = [0.0] + [IMPOSSIBLE] * (choices - 1)
    log_probabilities = tf.where(beams.ended[..., None], stay_once, log_probabilities)
    length = beams.length + tf.cast(~beams.ended, tf.float32)
    totals = beams.log_probability[..., None] + log_probabilities
    flat = (-1, decoding.hypotheses * choices)
    scores = tf.reshape(_score(totals, length[..., None], decoding), flat)
    kept = tf.math.top_k(scores, decoding.hypotheses).indices
    candidates = tf.reshape(words, flat), tf.reshape(log_probabilities, flat)
    return kept // choices, *take(candidates, kept)


def _append(beams: Beams, words: tf.Tensor, log_probability: tf.Tensor, index: tf.Tensor) -> Beams:
    # With no allowed word left, a caption ends. It must never say a forbidden one.
    words = tf.where(log_probability > IMPOSSIBLE / 2, words, END)
    words = tf.where(beams.ended, PAD, words)
    # An ended beam adds 0 when it stays, and IMPOSSIBLE when it only fills a spare place.
    added = tf.where(beams.ended & (log_probability > IMPOSSIBLE / 2), 0.0, log_probability)
    return Beams(
        tokens=tf.where(tf.range(beams.tokens.shape[-1]) == index, words[..., None], beams.tokens),
        last=words,
        log_probability=beams.log_probability + added,
        length=beams.length + tf.cast(~beams.ended, tf.float32),
        ended=beams.ended | (words == END),
    )


def _best_finished(
    finished: SearchResult, beams: Beams, finishes: tf.Tensor, decoding: Decoding
) -> SearchResult:
    """Return the `n_best` of the captions that had `finished` and the beams that now do (B, N)."""
    new_scores = tf.where(
        finishes, _score(beams.log_probability, beams.length, decoding), EMPTY_SCORE
    )
    scores, kept = tf.math.top_k(tf.concat([finished.scores, new_scores], 1), decoding.n_best)
    tokens = tf.concat([finished.tokens, beams.tokens], 1)  # (B, n_best + N, T)
    return SearchResult(take(tokens, kept), scores)


def _draw(logits: tf.Tensor, image_seeds: tf.Tensor, index: tf.Tensor, seed: int) -> tf.Tensor:
    """Return one word (B, N) from each distribution, by inverting its cumulative sum."""

    def uniform(image_seed: tf.Tensor) -> tf.Tensor:
        key = tf.random.experimental.stateless_fold_in(
            tf.stack([seed, image_seed]), index, "philox"
        )
        return tf.random.stateless_uniform((logits.shape[1], 1), key, alg="philox")

    draws = tf.map_fn(uniform, image_seeds, fn_output_signature=tf.float32)
    odds = tf.nn.softmax(logits)
    cumulative = tf.cumsum(odds, axis=-1)
    reached = (cumulative >= draws * cumulative[..., -1:]) & (odds > 0)
    # GPUs have no ArgMax for integers.
    return tf.argmax(tf.cast(reached, tf.float32), axis=-1, output_type=tf.int32)


def log_normalizer(logits: tf.Tensor) -> tf.Tensor:
    """Return the log-sum-exp (B, N, 1) over the words, by softmax's much faster kernel."""
    largest_share = tf.reduce_max(tf.nn.softmax(logits), axis=-1, keepdims=True)
    return tf.reduce_max(logits, axis=-1, keepdims=True) - tf.math.log(largest_share)


def top_words(logits: tf.Tensor, count: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Compute `tf.math.top_k` over the last axis of (B, N, V), but faster.

    A maximum is vectorized and a top-k is not. The best words must lie in the blocks with the
    greatest maxima, so only those are ranked.
    """
    _, hypotheses, words = logits.shape
    blocks = -(-words // BLOCK)
    if blocks < 2 * count:
        return tf.math.top_k(logits, count)
    rows = tf.reshape(logits, (-1, words))
    filler = tf.fill((tf.shape(rows)[0], blocks * BLOCK - words), 4 * IMPOSSIBLE)
    blocked = tf.reshape(tf.concat([rows, filler], axis=-1), (-1, blocks, BLOCK))
    leaders = tf.math.top_k(tf.reduce_max(blocked, axis=-1), count).indices  # (B * N, count)
    best, places = tf.math.top_k(tf.reshape(take(blocked, leaders), (-1, count * BLOCK)), count)
    found = take(leaders, places // BLOCK) * BLOCK + places % BLOCK
    return tf.reshape(best, (-1, hypotheses, count)), tf.reshape(found, (-1, hypotheses, count))


def take(nest: Any, chosen: tf.Tensor) -> Any:
    """Gather `chosen` (B, K) from each tensor (B, N, ...) of `nest`, giving (B, K, ...)."""
    return tf.nest.map_structure(lambda part: tf.gather(part, chosen, batch_dims=1), nest)
