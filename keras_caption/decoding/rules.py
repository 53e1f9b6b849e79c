"""The decoding rules: which tokens may come next."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from keras_caption.decoding.settings import Decoding
from keras_caption.errors import ConfigError
from keras_caption.names.name_list import PLACEHOLDERS, TOKENS
from keras_caption.text import END, PAD, SPECIAL_COUNT, UNKNOWN, Vocabulary
from keras_caption.text.vocabulary import folded
from keras_caption.text.written import bare

# Finite, so that sums and differences of impossible scores are never NaN.
IMPOSSIBLE = -1e9
MIN_TEMPERATURE = 1e-20


class Constraints(NamedTuple):
    """The style, prefix and banned words as token ids: arrays, or tensors in a graph.

    Attributes:
        start: The token that tells the model its style: one for all images, or (B, 1).
        prefix: (T,) the words that every caption begins with, then padding.
        banned: (V,) whether each token must never be written.
    """

    start: Any
    prefix: Any
    banned: Any


class Prompts(NamedTuple):
    """What each image's caption must say of a name. See `Naming`.

    Attributes:
        cue: (B, 1) the token that precedes the caption, or padding if the image has no name.
        placeholders: (B, 3) the ids of the placeholders.
        is_open: (B, 3) 1 for those that fit the name. A caption holds one, unless it is cut.
        look_alikes: (B, V) 1 for the words that the model would mistake the thing for. They are
            barred, or it would write "a man in a saxophone playing a guitar".
    """

    cue: Any
    placeholders: Any
    is_open: Any
    look_alikes: Any


def constraints_for(
    decoding: Decoding, vocabulary: Vocabulary, max_length: int, prompted: bool = False
) -> Constraints:
    """Translate `decoding` into the ids of `vocabulary`, or raise a ConfigError.

    Placeholders for names are banned, unless the search is `prompted`.
    """
    steps = min(decoding.max_length or max_length, max_length)
    banned = np.zeros(len(vocabulary), bool)
    banned[[vocabulary.start_of(style) for style in vocabulary.styles]] = True
    unsaid = set(TOKENS) - set(PLACEHOLDERS if prompted else ())
    banned[vocabulary.encode(unsaid.intersection(vocabulary.words))] = True
    for word in decoding.ban:
        tokens = vocabulary.tokenize(word)
        if len(tokens) != 1:
            raise ConfigError(f"ban takes single words, but {word!r:.60} is {len(tokens)} tokens.")
        banned[vocabulary.spellings_of(tokens[0])] = True

    words = vocabulary.tokenize(decoding.prefix)
    prefix = vocabulary.encode(words)
    if decoding.prefix and not 0 < len(prefix) < steps:
        raise ConfigError(f"The prefix must have 1 to {steps - 1} words, not {len(prefix)}.")
    for word, token in zip(map(bare, words), prefix, strict=True):
        if token == UNKNOWN:
            raise ConfigError(
                f"The model does not know '{word}', so it cannot continue the prefix. "
                "To put any text before a caption, use a template (--template)."
            )
        if banned[token]:
            raise ConfigError(f"'{word}' is in the prefix, and is also banned.")
    padded = np.array(prefix + [PAD] * (steps - len(prefix)), "int32")
    return Constraints(np.int32(vocabulary.start_of(decoding.style)), padded, banned)


def banned_words(decoding: Decoding, vocabulary: Vocabulary) -> set[str]:
    """Return the banned words, `folded`, whether or not the model knows them."""
    return {folded(token) for word in decoding.ban for token in vocabulary.tokenize(word)}


def allowed_logits(
    logits: tf.Tensor,
    tokens: tf.Tensor,
    index: tf.Tensor,
    decoding: Decoding,
    constraints: Constraints | None = None,
    prompts: Prompts | None = None,
) -> tf.Tensor:
    """Mask the words that the rules forbid, in `logits` (B, N, V) after `tokens` (B, N, T).

    A new rule is a field of `Decoding` and a mask here. A rule about certain words also needs
    their ids in `Constraints`. SCST searches with the default rules, not the recipe's.
    """
    words, place, repeats = logits.shape[-1], index, []
    if prompts:
        # After a cue, a caption is one word behind the others.
        places = tf.stack([index, tf.maximum(index - 1, 0)])[:, None]
        is_cued = tf.cast(prompts.cue != PAD, tf.int32)  # (B, 1)
        bias = tf.gather(position_bias(words, places, decoding, constraints), is_cued)
        place = tf.gather(places, is_cued)  # (B, 1, 1)
    else:
        bias = position_bias(words, index, decoding, constraints)
    barring = IMPOSSIBLE
    if constraints:  # A prefix may repeat itself, and hold a look-alike.
        barring *= tf.cast(tf.gather(constraints.prefix, place) == PAD, tf.float32)
    if prompts:
        bias += barring * tf.cast(prompts.look_alikes[:, None], tf.float32)
        repeats.append(_barred_by_name(tokens, prompts))
    logits += bias
    if 0 < decoding.no_repeat_ngram < tokens.shape[-1]:
        repeats.append(_ngram_endings(tokens, index, decoding.no_repeat_ngram))
    if decoding.no_repeat_phrase:
        repeats.append(_phrase_endings(tokens, index, decoding.no_repeat_phrase))
    if repeats:
        logits += barring * _marked(tf.concat(repeats, -1), words)
    return logits


def position_bias(
    words: int, index: tf.Tensor, decoding: Decoding, constraints: Constraints | None
) -> tf.Tensor:
    """Return the mask (V,) of the rules that ignore earlier words, or (P, V) for `index` (P, 1)."""
    word = np.arange(words)
    special = np.where((word < SPECIAL_COUNT) & (word != END), IMPOSSIBLE, 0).astype("float32")
    end = np.where(word == END, IMPOSSIBLE, 0).astype("float32")
    bias = special + end * tf.cast(index < decoding.min_length, tf.float32)
    if constraints:
        forced = tf.gather(constraints.prefix, index)
        is_free = forced == PAD
        unwanted = (is_free & constraints.banned) | (~is_free & (forced != word.astype("int32")))
        bias += IMPOSSIBLE * tf.cast(unwanted, tf.float32)
    return bias


def _barred_by_name(tokens: tf.Tensor, prompts: Prompts) -> tf.Tensor:
    """Return the placeholders that may not come now, and the end token while one is owed."""
    placeholders = prompts.placeholders[:, None]  # (B, 1, 3)
    said = tf.reduce_sum(tf.cast(tokens[..., None] == placeholders[:, None], tf.int32), axis=(2, 3))
    is_open = prompts.is_open[:, None] * (1 - tf.minimum(said, 1))[..., None]  # (B, N, 3)
    is_owed = tf.reduce_max(is_open, axis=-1, keepdims=True)
    return tf.concat([placeholders * (1 - is_open), END * is_owed], axis=-1)


def _ngram_endings(tokens: tf.Tensor, index: tf.Tensor, size: int) -> tf.Tensor:
    """Return the words that would repeat an n-gram of `tokens`, with padding between."""
    windows = tokens.shape[-1] - size + 1
    matches = tf.broadcast_to(tf.range(windows) + size <= index, tf.shape(tokens[..., :windows]))
    for offset in range(size - 1):
        recent = tf.gather(tokens, tf.maximum(index - size + 1 + offset, 0), axis=-1)
        matches &= tokens[..., offset : offset + windows] == recent[..., None]
    return tf.where(matches, tokens[..., size - 1 :], PAD)


def _phrase_endings(tokens: tf.Tensor, index: tf.Tensor, function_words: int) -> tf.Tensor:
    """Return the last word of each phrase so far, among padding.

    So "cheese and cheese" cannot be said, but "a tennis racket on a tennis court" can.
    """
    is_said = tf.range(tokens.shape[-1]) < index
    in_phrase = is_said & (tokens >= SPECIAL_COUNT + function_words)  # The commonest come first.
    continues = tf.concat([in_phrase[..., 1:], tf.zeros_like(in_phrase[..., :1])], -1)
    return tf.where(in_phrase & ~continues, tokens, PAD)


def _marked(ids: tf.Tensor, words: int) -> tf.Tensor:
    """Return a mask (B, N, V) that is 1 for the words in `ids` (B, N, K), padding included."""
    flat = tf.reshape(ids, (-1, ids.shape[-1]))
    rows = tf.shape(flat)[0]
    cells = tf.reshape(flat + tf.range(rows)[:, None] * words, (-1, 1))
    # ONNX's scatter overwrites where TensorFlow's adds. So all write 1, and any count becomes 1.
    counts = tf.scatter_nd(cells, tf.ones_like(cells[:, 0], tf.float32), [rows * words])
    return tf.cast(tf.reshape(counts, (-1, ids.shape[1], words)) > 0, tf.float32)


def sampling_logits(logits: tf.Tensor, decoding: Decoding) -> tf.Tensor:
    """Return `logits` (B, N, V) after temperature, top-k and top-p."""
    # No temperature may overflow the likeliest word's logit, or bring a forbidden word back.
    below_best = logits - tf.reduce_max(logits, axis=-1, keepdims=True)
    scaled = below_best / tf.maximum(decoding.temperature, MIN_TEMPERATURE)
    logits = tf.where(logits > IMPOSSIBLE / 2, scaled, IMPOSSIBLE)

    def truncated() -> tf.Tensor:
        ranked, rank = tf.sort(logits, direction="DESCENDING"), tf.range(logits.shape[-1])
        in_top_k = tf.equal(decoding.top_k, 0) | (rank < decoding.top_k)
        shares = tf.nn.softmax(tf.where(in_top_k, ranked, IMPOSSIBLE))
        share_before = tf.cumsum(shares, axis=-1, exclusive=True)
        in_top_p = tf.equal(decoding.top_p, 1.0) | (share_before < decoding.top_p)
        kept = tf.where(in_top_k & in_top_p, ranked, ranked[..., :1])
        return tf.where(logits < tf.reduce_min(kept, axis=-1, keepdims=True), IMPOSSIBLE, logits)

    return tf.cond(tf.logical_or(decoding.top_k > 0, decoding.top_p < 1), truncated, lambda: logits)
