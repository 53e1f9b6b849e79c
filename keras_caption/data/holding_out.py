"""The automatic split, and the copies of an image that bear on any split."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path

from keras_caption.data.annotations import Annotations, Entry
from keras_caption.data.dataset import SPLITS
from keras_caption.data.identity import coarse_part, similar

HELD_OUT_SHARE = 0.1
MAX_HELD_OUT = 5000
# In every note about an automatic split.
BY_HASH = "a hash of each image's"


def missing_splits(
    annotations: Annotations, entries: list[Entry], is_scored: bool
) -> tuple[str, ...]:
    """Return the splits that training needs and the data does not state."""
    given = {entry.split for entry in entries if entry.captions}
    if "train" in given and not is_scored:
        return ()
    if given == {"train", "test"}:
        return ("val",)
    # A name such as captions_val2017.json says where a sample came from, not what it is for.
    if given in ({None}, {"train"}) or given == {annotations.implied_split} == {"val"}:
        return ("val", "test")
    return ()


def earlier_copies(
    fingerprints: Mapping[Entry, bytes], paths: Mapping[Entry, Path]
) -> dict[Entry, list[Entry]]:
    """Map each copy to the older files that show the same photograph, the oldest copy first."""
    near, counts = similar(fingerprints.values()), Counter(fingerprints.values())

    def age(entry: Entry) -> tuple[int, bytes]:
        file = entry.place.file if entry.image else paths[entry]
        return file.stat().st_mtime_ns, fingerprints[entry]

    repeated = (entry for entry, own in fingerprints.items() if own in near or counts[own] > 1)
    seen: dict[bytes, dict[str | None, Entry]] = defaultdict(dict)
    copies = {}
    for entry in sorted(repeated, key=age):
        own = fingerprints[entry]
        matches = [own, *sorted(near.get(own, ()))]
        if found := [other for each in matches for other in seen[each].values()]:
            copies[entry] = found
        # One for each stated split stands for all equal ones, of which there may be thousands.
        seen[own].setdefault(entry.split, entry)
    return copies


def hold_out(
    annotations: Annotations,
    entries: list[Entry],
    splits: tuple[str, ...],
    fingerprints: Mapping[Entry, bytes],
    copies: Mapping[Entry, list[Entry]],
) -> None:
    """Make `splits` out of the other images, and say so.

    An image's split depends on its own content, or if that is unknown on its id. A copy takes the
    split of the earlier image, so a later one never moves another.
    """
    pool = {entry for entry in entries if entry.captions and entry.split != "test"}
    followed = {entry: pool.intersection(copies[entry]) for entry in copies if entry in pool}
    draws = {
        entry: _draw(entry, fingerprints.get(entry)) for entry in pool if not followed.get(entry)
    }
    _divide(draws, splits)
    for entry, others in followed.items():
        taken = {other.split for other in others if other.split}
        if len(taken) == 1:
            entry.split = taken.pop()
        elif others:
            entry.split = None
            message = f"{entry.file_name} looks like images of two splits; left out."
            annotations.report("image in no split", entry.place, message)

    if len(draws) <= len(splits) < len(pool):
        annotations.note(
            "The images all look alike, so too few can be held out. If they do differ, "
            "state their splits in a split column or with --split-lists."
        )
    annotations.official_splits = False
    by = f"{BY_HASH} {'content' if fingerprints else 'id'}"
    annotations.note(
        f"The data is not divided into train, val and test, so a split is made by {by}. "
        "Its scores are not comparable with published ones."
        if "test" in splits
        else f"There is no val split, so one is held out of train by {by}."
    )


def _divide(draws: Mapping[Entry, tuple[float, bytes]], splits: tuple[str, ...]) -> None:
    """Give each image the split of its draw, whichever others there are.

    Only tiny and huge sets bend that rule: CIDEr needs two images, and every split needs one.
    """
    waiting = sorted(draws, key=lambda entry: (draws[entry], entry.id))
    fewest = 2 if len(draws) >= 10 else 1
    for entry in draws:
        entry.split = "train"
    for number, split in enumerate(splits, start=1):
        drawn = sum(draws[entry][0] < number * HELD_OUT_SHARE for entry in waiting)
        most = min(max(len(draws) // 4, 1), len(waiting) - 1)
        size = min(max(drawn, fewest), most)
        for entry in waiting[: min(size, MAX_HELD_OUT)]:
            entry.split = split
        waiting = waiting[size:]


def _draw(entry: Entry, fingerprint: bytes | None) -> tuple[float, bytes]:
    """Return a number from 0 to 1, and what settles a tie."""
    key = coarse_part(fingerprint) if fingerprint else entry.id.encode(errors="surrogatepass")
    return int.from_bytes(hashlib.sha256(key).digest()[:8], "big") / 2**64, fingerprint or b""


def report_copies(annotations: Annotations, copies: Mapping[Entry, list[Entry]]) -> None:
    """Report each copy. One that spans two splits, which only the user's can, inflates a score."""
    for entry, others in copies.items():
        if not entry.split:
            continue
        if apart := [other for other in others if other.split not in (None, entry.split)]:
            first, second = sorted((entry, apart[0]), key=lambda e: SPLITS.index(str(e.split)))
            message = (
                f"{second.id} in {second.split} looks the same as {first.id} in {first.split}."
            )
            annotations.report("copy in two splits", entry.place, message)
        else:
            message = f"{entry.id} looks the same as {others[0].id}; both are in {entry.split}."
            annotations.report("duplicate image", entry.place, message)
