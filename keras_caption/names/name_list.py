"""The list of names, with each one's grammar and its place in a tree. No TensorFlow."""

import csv
import functools
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import regex

from keras_caption.errors import DataError
from keras_caption.files import PathLike
from keras_caption.text_files import read_text

NAMES_FILE = Path(__file__).with_name("names.tsv")
MAX_NAMES, MAX_NAME_LENGTH = 2000, 200
MAX_FILE_BYTES = 2**21
NON_PHOTOGRAPH = "non-photograph"
DETERMINERS = frozenset(["a", "an", "the", "my", "our", "your", "his", "her", "their"])

# Tokens for a model's vocabulary. Each holds a space, so that no text can spell it.
SINGULAR, PLURAL, MASS = PLACEHOLDERS = ("<name singular>", "<name plural>", "<name mass>")
# What the decoder is told of a name, by its category. Each kind has enough examples in COCO.
_KINDS = {
    **dict.fromkeys(["mammal", "bird", "reptile", "sea animal", "insect"], "animal"),
    **dict.fromkeys(["food", "produce"], "food"),
    **dict.fromkeys(["scene", "landscape", "building"], "place"),
    **dict.fromkeys(["furniture", "appliance", "street"], "fixture"),
    **{category: category for category in ("plant", "vehicle", "clothing")},
}
CUES = {
    kind: f"<about {kind}>"
    for kind in dict.fromkeys([*_KINDS.values(), "thing", "dish", "substance", "pair"])
}
TOKENS = (*PLACEHOLDERS, *CUES.values())
# These kinds are seen beside others of their category: a crib by a bed, a scarf with a hat.
_SEEN_TOGETHER = ("place", "fixture", "plant", "clothing")


@dataclass(frozen=True)
class Name:
    """One name of a visible thing.

    Attributes:
        name: As it is written.
        plural: Empty for a mass noun. Equal to `name` for "sheep" and for "scissors".
        article: "a" or "an". Empty for a mass noun and for a noun with no singular.
        parent: The more general name to say when this one is unsure, if any.
        category: Such as "bird" or "tool".
        role: "broad" says so little that a fairly likely child is better, "likeness" resembles a
            person, and "own" is one of the user's.
        description: Other words for the text tower, if the name is ambiguous.
    """

    name: str
    plural: str = ""
    article: str = ""
    parent: str = ""
    category: str = ""
    role: Literal["", "broad", "likeness", "own"] = ""
    description: str = ""

    @property
    def is_animal(self) -> bool:
        return _KINDS.get(self.category) == "animal"

    @property
    def has_determiner(self) -> bool:
        """Whether it brings its own article or possessive, as "the Eiffel Tower" does."""
        first, *rest = self.name.casefold().replace("’", "'").split()
        is_possessive = self.role == "own" and first.endswith("'s")  # Unlike "a bird's nest".
        return bool(rest) and (first in DETERMINERS or is_possessive)

    @property
    def placeholders(self) -> tuple[str, ...]:
        """The placeholders that can stand for it."""
        if self.article:
            return (SINGULAR, PLURAL) if self.plural else (SINGULAR,)
        return (PLURAL,) if self.plural else (MASS,)

    @property
    def cue(self) -> str:
        """The token that tells the decoder to write about such a thing."""
        kind = _KINDS.get(self.category, "thing")
        if self.placeholders == (MASS,):
            kind = "dish" if kind == "food" else "substance"
        elif self.placeholders == (PLURAL,) and kind in ("thing", "clothing"):
            kind = "pair"
        return CUES[kind]

    @property
    def prompts(self) -> tuple[str, str]:
        """The texts whose mean vector stands for it."""
        text, article = self.description or self.name, self.article
        if article and not text.startswith(self.name):
            article = article_for(text)
        phrase = f"{article} {text}" if article and not self.has_determiner else text
        return phrase, f"this is a photo of {phrase}."

    def words(self) -> set[str]:
        """Return the words of both numbers in lower case, and the parts of hyphenated ones."""
        text = f"{self.name} {self.plural}".casefold()
        if self.role == "own":
            known = filter(None, map(_by_spelling().get, text.split()))
            text = " ".join([text, *(f"{each.name} {each.plural}" for each in known)])
        return {*text.split(), *regex.findall(r"\w+", text)}


@functools.cache
def built_in_names() -> tuple[Name, ...]:
    """Return the package's names. Each is directly followed by all of its descendants."""
    with NAMES_FILE.open(encoding="utf-8", newline="") as file:
        return tuple(Name(**row) for row in csv.DictReader(file, delimiter="\t"))  # type: ignore[arg-type]


def look_alikes(category: str) -> set[str]:
    """Return the nouns, in both numbers, that a thing of this category is mistaken for."""
    if _KINDS.get(category) in _SEEN_TOGETHER:
        return set()
    names = (name for name in built_in_names() if name.category == category)
    return {form for name in names for form in (name.name, name.plural) if form}


def article_for(text: str) -> str:
    """Return "a" or "an", as the spelling suggests."""
    plain = unicodedata.normalize("NFD", text)
    sounds_like_vowel = r"(?i:(?!uni|us[aeu]|ut[ei]|uk|eu|ewe|one\b)[aeiou]|hour|heir|hono|8)"
    spelled_out = r"[AEFHILMNORSX][A-Z]{0,2}(?![a-zA-Z])"  # An SUV, an X-wing.
    is_vowel = regex.match(f"(?!U[A-Z]){sounds_like_vowel}|{spelled_out}", plain)
    return "an" if is_vowel else "a"


def own_name(text: str) -> Name:
    """Describe a name of the user's. It takes the grammar of its head noun, if that is known."""
    name = Name(text, article=article_for(text), role="own")
    if name.has_determiner:
        return name
    head = regex.split(r" (?:of|with|in|on|for|from) |,", text)[0]
    words, by_spelling = head.casefold().split(), _by_spelling()
    endings = (" ".join(words[first:]) for first in range(len(words)))
    if not (ending := next(filter(by_spelling.__contains__, endings), None)):
        looks_plural = regex.search(r"\b[a-z]+[^aisu]s$", head)
        return replace(name, article="", plural=text) if looks_plural else name
    if (known := by_spelling[ending]).placeholders == (MASS,):
        return replace(name, article="")
    is_plural = ending != known.name or not known.article
    return replace(name, article="", plural=text) if is_plural else name


def read_names(path: PathLike) -> tuple[str, ...]:
    """Read a file with one name on each line."""
    text = read_text(Path(path).expanduser(), limit=MAX_FILE_BYTES)
    if text.startswith("{\\rtf"):
        raise DataError(f"{path} is rich text. Save it as plain text, with one name on each line.")
    try:
        names = cleaned_names(map(_name_on, text.splitlines()))
    except ValueError as error:
        raise DataError(f"Cannot use the names in {path}: {error}") from None
    if not names:
        raise DataError(f"{path} holds no names. Write one on each line.")
    return names


def cleaned_names(texts: Iterable[str]) -> tuple[str, ...]:
    """Return the names without blanks, repeats or odd spacing. Past a limit, raise a ValueError."""
    names: dict[str, str] = {}
    for text in texts:
        name = " ".join(unicodedata.normalize("NFC", text).split())
        if len(name) > MAX_NAME_LENGTH:
            raise ValueError(f"{name!r:.40} is past the limit of {MAX_NAME_LENGTH} characters.")
        if regex.search(r"[\p{Cc}\p{Cs}]", name) or name in TOKENS:
            raise ValueError(f"{name!r:.40} is not a name.")
        if name:
            names.setdefault(name.casefold(), name)
        if len(names) > MAX_NAMES:
            raise ValueError(f"there are more than the limit of {MAX_NAMES:,}.")
    return tuple(names.values())


def with_ancestors(text: str) -> Iterator[str]:
    """Yield a name and then its more general ones: "ladybug", "beetle", "insect"."""
    while text:
        yield text
        text = known.parent if (known := _by_spelling().get(text)) else ""


def subtree_ends(names: Sequence[Name]) -> list[int]:
    """Return, for each name, the index that follows its last descendant."""
    ends = list(range(1, len(names) + 1))
    places = {name.name: place for place, name in enumerate(names) if name.role != "own"}
    for place in reversed(range(len(names))):
        if parent := names[place].parent:
            ends[places[parent]] = max(ends[places[parent]], ends[place])
    return ends


def _name_on(line: str) -> str:
    """Remove a list's bullet, and a spreadsheet's empty cells and quotes."""
    line = regex.sub(r"^[-*•]\s+", "", line.strip().rstrip(",; \t"))
    quoted = regex.fullmatch(r'"(.*)"', line)
    return quoted[1].replace('""', '"') if quoted else line


@functools.cache
def _by_spelling() -> dict[str, Name]:
    names = built_in_names()
    return {name.plural: name for name in names} | {name.name: name for name in names}
