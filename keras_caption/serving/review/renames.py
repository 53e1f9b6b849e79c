"""Find where reviewed images went, by their content."""

from collections import defaultdict
from collections.abc import Mapping

from keras_caption.serving.review.folder import Folder
from keras_caption.serving.review.ledger import Note


def find_renames(folder: Folder, notes: Mapping[str, Note], taken: set[str]) -> dict[str, str]:
    """Map old names to new ones. No review takes the place of one that stays.

    Args:
        folder: The images.
        notes: The reviews whose image is no longer under its name.
        taken: The names of all other reviews.
    """
    sizes = {note.size for note in notes.values()}
    by_checksum = defaultdict(list)
    for image in folder.images.values():
        if image.size in sizes and image.name not in taken:
            by_checksum[folder.checksum(image.name)].append(image.name)
    renames = {
        name: by_checksum[note.checksum].pop(0)
        for name, note in notes.items()
        if by_checksum[note.checksum]
    }
    while blocked := [old for old, new in renames.items() if new in notes and new not in renames]:
        for old in blocked:
            del renames[old]
    return renames
