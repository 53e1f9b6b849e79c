"""Merge defaults, files and flags into one checked recipe. Later layers win."""

from collections.abc import Container, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from keras_caption.backbones import list_backbones
from keras_caption.data.options import limit_keys, merged_data
from keras_caption.decoding.settings import with_method
from keras_caption.errors import ConfigError, suggestion
from keras_caption.files import check_format_version
from keras_caption.recipes.recipe import IN_MEMORY, Data, Features, Recipe
from keras_caption.recipes.yaml_files import parse_yaml, read_yaml
from keras_caption.settings import validated

FORMAT_VERSION = 1
MAX_EXTENDS_DEPTH = 8
_PACKAGE = Path(__file__).parent.parent
# An installed package holds the recipes. In a checkout they lie beside it.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def list_recipes(folder: Path = CONFIGS) -> dict[str, str]:
    """Return the named recipes, each with its first comment line."""
    return {
        path.stem: path.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
        for path in sorted(folder.glob("*.yaml"))
    }


def find_recipe(name: str | Path, near: Path = Path()) -> Path:
    """Return a file, which may be given relative to `near`, or a named recipe."""
    for path in (near / Path(name).expanduser(), CONFIGS / f"{name}.yaml", CONFIGS / name):
        if path.is_file():
            return path
    raise ConfigError(f"There is no recipe '{name}'. {suggestion(str(name), list_recipes())}")


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Return the values of `--set KEY=VALUE` flags, by dotted key."""
    values = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not (equals and key.strip()):
            raise ConfigError(f"--set takes KEY=VALUE, such as scst.epochs=0, not '{assignment}'.")
        values[key.strip()] = parse_yaml(value, f"The value of --set {key}")
    return values


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Apply `changes` to `base`, by section. `scst.epochs: 2` is `scst: {epochs: 2}`."""
    result = dict(base)
    for dotted, value in changes.items():
        section, dot, key = str(dotted).partition(".")
        value = {key: value} if dot else value
        if section == "data" and isinstance(value, str | Path):
            value = {"source": value}
        if isinstance(value, Mapping):
            before = result[section] if isinstance(result.get(section), Mapping) else {}
            pairs = {name: str(v) if isinstance(v, Path) else v for name, v in value.items()}
            result[section] = (
                merged_data(before, pairs) if section == "data" else {**before, **pairs}
            )
        elif value is not None or not _is_section(section):
            result[section] = str(value) if isinstance(value, Path) else value
    return result


def dotted_keys(values: Mapping[str, Any]) -> set[str]:
    """Return the keys that `values` set, such as "scst.epochs"."""
    sections = merged({}, values)
    keys = {
        f"{section}.{key}".rstrip(".")
        for section, entry in sections.items()
        for key in (entry if isinstance(entry, Mapping) else [""])
    }
    if "data.limit" in keys:
        return keys - {"data.limit"} | limit_keys(sections["data"]["limit"])
    return keys


def changes_from(
    settings: Mapping[str, Any] | None,
    data: str | Path | None,
    images: str | Path | None,
    backbone: str | Path | None,
    features: str | Path | None,
    **top_level: Any,
) -> dict[str, Any]:
    """Translate the flags of `train` and `compare` into recipe values. `settings` win."""
    flags = top_level | {"data.source": data, "data.images": images}
    changes = {key: value for key, value in flags.items() if value is not None}
    if backbone or features:
        # Either replaces whichever of the two a recipe names.
        changes |= {"features.backbone": backbone, "features.file": features}
    return merged(merged({}, changes), settings or {})


class Given(NamedTuple):
    """The recipe values that the user gave, in a file, as a `Recipe` or as arguments.

    Attributes:
        values: The values, by section.
        uses_defaults: False if they are a whole recipe, with no defaults under them.
    """

    values: dict[str, Any]
    uses_defaults: bool


def read_given(config: str | Path | Recipe | None, changes: Mapping[str, Any]) -> Given:
    """Return the values of `config`, and of the files that it extends, after `changes`."""
    if isinstance(config, Recipe):
        base, uses_defaults = config.model_dump(mode="json"), False
    else:
        base, uses_defaults = _read_chain(find_recipe(config)) if config else ({}, True)
    return Given(merged(base, _layer(changes)), uses_defaults)


def resolve_recipe(chosen: Given, inherited: Mapping[str, Any] | None = None) -> Recipe:
    """Return the whole recipe: the model's defaults, then `inherited` values, then `chosen` ones.

    The inherited values are those of a model that is fine-tuned, or of a run that is resumed.
    """
    from keras_caption.models import model_entry  # It starts TensorFlow.

    given = merged(merged({}, inherited or {}), chosen.values)
    entry = model_entry(str(given.get("model") or "lstnet"))
    data = given.get("data")
    source = data.get("source", "demo") if isinstance(data, Mapping) else "demo"
    is_demo = source in ("demo", f"{IN_MEMORY}demo")

    defaults: dict[str, Any] = {}
    if chosen.uses_defaults:
        name = f"{'demo' if is_demo else 'default'}-{entry.family or 'transformer'}.yaml"
        defaults, _ = _read_chain(CONFIGS / name)
        if not entry.family:
            defaults.pop("architecture")
    values = merged(defaults, given) | {"model": entry.name}
    recipe = validated(Recipe, values)

    features = recipe.features
    if features.file and features.backbone:
        raise ConfigError("Give either a backbone or a feature file, not both.")
    for name in ("grid", "pooled", "precision", "trainable_blocks"):
        if features.file and getattr(features, name) != Features.model_fields[name].default:
            raise ConfigError(f"features.{name} is a backbone's setting: a feature file is fixed.")
    backbone = features.backbone or ("patches" if is_demo else entry.backbone)
    if Path(backbone).expanduser().is_dir():
        backbone = str(_absolute(backbone, names=list_backbones()))
    filled = {
        "architecture": entry.resolve(recipe.architecture),
        "features.backbone": None if features.file else backbone,
        "features.file": _absolute(features.file),
        "text.embeddings": _absolute(recipe.text.embeddings),
        "data": _located(recipe.data),
        "sources": [_located(source) for source in recipe.sources],
    }
    return validated(Recipe, merged(values, filled))


def _located(data: Data) -> dict[str, Any]:
    is_path = data.source not in ("demo", "flickr8k") and not data.source.startswith(IN_MEMORY)
    return data.model_dump() | {
        "source": _absolute(data.source) if is_path else data.source,
        "images": _absolute(data.images),
        "split_lists": _absolute(data.split_lists, names=("flickr8k",)),
    }


def _is_section(key: str) -> bool:
    """Return True for a section. One that is all commented out is null, and changes nothing."""
    return key in Recipe.model_fields and key not in ("init_from", "seed", "select_by", "refit")


def _layer(values: Mapping[str, Any]) -> dict[str, Any]:
    """Normalize one file's or command's values, and add the decoding method that they imply."""
    layer = merged({}, values)
    if isinstance(layer.get("decoding"), Mapping):
        layer["decoding"] = with_method(layer["decoding"])
    return layer


def _read_chain(path: Path, depth: int = 0) -> tuple[dict[str, Any], bool]:
    """Read a file over those that it `extends`, and say whether the defaults lie under them."""
    if depth > MAX_EXTENDS_DEPTH:
        raise ConfigError(f"The recipes that {path} extends go round in a circle.")
    values = read_yaml(path)
    check_format_version(values.pop("format_version", 1), FORMAT_VERSION, str(path))
    parent = values.pop("extends", "defaults")
    if parent in (None, "defaults"):
        return _layer(values), parent is not None
    base, uses_defaults = _read_chain(find_recipe(str(parent), path.parent), depth + 1)
    return merged(base, _layer(values)), uses_defaults


def _absolute(path: str | None, names: Container[str] = ()) -> str | None:
    """Make a path absolute, so that a saved recipe runs anywhere. `names` are not paths."""
    return path if path is None or path in names else str(Path(path).expanduser().absolute())
