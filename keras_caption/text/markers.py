"""The start, end and padding markers that models' raw output holds, and that are no words."""

import re
from collections.abc import Sequence

_NAMES = (
    r"(?:start|begin|end|stop)(?:_?(?:seq|token|of_?(?:text|sentence|sequence|turn)))?"
    r"|[sbe]o[st]|pad(?:ding)?|null|cls|sep|im_(?:start|end)|eot_id"
)
_MARKER = re.compile(
    rf"</?s>|</?(?:{_NAMES})>|<\|(?:{_NAMES})\|>|\[(?:{_NAMES})\]|\#(?:start|end)\#"
    r"|\b(?:start|end)_?(?:seq|token)\b|\b(?:sos|eos)_?token\b",
    re.IGNORECASE,
)
# How Python prints bytes, as tutorials do that never decode a TensorFlow string.
_PRINTED_BYTES = re.compile(r"""b(['"])(.*)\1""")
# What is left of <start> and <end> after a tokenizer has dropped their brackets.
_BARE_PAIR = re.compile(r"(?:(start|sos|bos|ssss) )?(.*?)(?: (end|eos|eeee))?", re.IGNORECASE)


def without_markers(captions: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the captions without their markers, and the distinct markers that were found.

    `<unk>` stays, because it stands for a word.
    """
    printed = [_PRINTED_BYTES.fullmatch(caption) for caption in captions]
    captions = [match[2] if match else text for match, text in zip(printed, captions, strict=True)]
    found = ["b'...'"] if any(printed) else []
    found += [marker for caption in captions for marker in _MARKER.findall(caption)]
    cleaned = [_MARKER.sub(" ", caption) for caption in captions] if found else list(captions)
    # "Start" and "end" are words too, so they are markers only where most captions end so.
    pairs = [_BARE_PAIR.fullmatch(" ".join(caption.split())) for caption in cleaned]
    wrapped = [pair for pair in pairs if pair and pair[3]]
    if len(wrapped) > max(len(cleaned) / 2, 1):
        found += filter(None, wrapped[0].group(1, 3))
        cleaned = [pair[2] if pair else text for pair, text in zip(pairs, cleaned, strict=True)]
    return cleaned, list(dict.fromkeys(found))
