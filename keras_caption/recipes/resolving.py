"""From defaults, files and flags to one checked recipe. Later layers win."""

from collections.abc import Container, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_caption.backbones import list_backbones
from keras_caption.data.limits import limit_keys, merged_data
from keras_caption.decoding.settings import with_method
from keras_caption.errors import ConfigError, suggestion
from keras_caption.files import check_format_version
from keras_caption.recipes.recipe import IN_MEMORY, Data, Features, Recipe
from keras_caption.recipes.yaml_files import parse_yaml, read_yaml
from keras_caption.settings import validated

if TYPE_CHECKING:
    from keras_caption.inference.model_file import ModelSpec

FORMAT_VERSION = 1
LONGEST_CHAIN = 8
_PACKAGE = Path(__file__).parent.parent
# An installed package holds the recipes. In a checkout they lie beside it.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def list_recipes(folder: Path = CONFIGS) -> dict[str, str]:
    """The named recipes, each with its first comment line."""
    return {
        path.stem: path.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
        for path in sorted(folder.glob("*.yaml"))
    }


def find_recipe(name: str | Path, near: Path = Path()) -> Path:
    """A file, which may be given relative to `near`, or a named recipe."""
    for path in (near / Path(name).expanduser(), CONFIGS / f"{name}.yaml", CONFIGS / name):
        if path.is_file():
            return path
    raise ConfigError(f"There is no recipe '{name}'. {suggestion(str(name), list_recipes())}")


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """The values of `--set KEY=VALUE` flags, by dotted key."""
    values = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not (equals and key.strip()):
            raise ConfigError(f"--set takes KEY=VALUE, such as scst.epochs=0, not '{assignment}'.")
        values[key.strip()] = parse_yaml(value, f"The value of --set {key}")
    return values


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` after `changes`, section by section. `scst.epochs: 2` is `scst: {epochs: 2}`."""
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
    sections = merged({}, values)
    keys = {
        f"{section}.{key}".rstrip(".")
        for section, entry in sections.items()
        for key in (entry if isinstance(entry, Mapping) else [""])
    }
    if "data.limit" in keys:
        return keys - {"data.limit"} | limit_keys(sections["data"]["limit"])
    return keys


def given_keys(config: str | Path | Recipe | None, changes: Mapping[str, Any]) -> set[str] | None:
    """The dotted keys that the user set. None if `config` takes no defaults, and so sets all."""
    if isinstance(config, Recipe):
        return None
    base, uses_defaults = _read_chain(find_recipe(config)) if config else ({}, True)
    return dotted_keys(merged(base, changes)) if uses_defaults else None


def config_keys(config: str | Path) -> set[str]:
    """The dotted keys that a recipe file, or one that it extends, sets."""
    return dotted_keys(_read_chain(find_recipe(config))[0])


def changes_from(
    settings: Mapping[str, Any] | None,
    data: str | Path | None,
    images: str | Path | None,
    backbone: str | Path | None,
    features: str | Path | None,
    **top_level: Any,
) -> dict[str, Any]:
    """The recipe values that the flags of `train` and `compare` stand for. `settings` win."""
    flags = top_level | {"data.source": data, "data.images": images}
    changes = {key: value for key, value in flags.items() if value is not None}
    if backbone or features:
        # Either replaces whichever of the two a recipe names.
        changes |= {"features.backbone": backbone, "features.file": features}
    return merged(merged({}, changes), settings or {})


def resolve_recipe(
    config: str | Path | Recipe | None,
    changes: Mapping[str, Any],
    saved: Mapping[str, Any] | None = None,
) -> Recipe:
    """The recipe, all filled in: the model's defaults, then `config`, then `changes`.

    `saved` are the values of a run that is resumed. They take the place of today's defaults.
    """
    from keras_caption.inference.model_file import is_starter
    from keras_caption.models import model_entry

    if isinstance(config, Recipe):
        base, uses_defaults = config.model_dump(mode="json"), False
    else:
        base, uses_defaults = _read_chain(find_recipe(config)) if config else ({}, True)
    given = merged(base, _layer(changes))
    inherited = _inherited(given, saved or {}) if given.get("init_from") else {}
    if saved and given.get("model") in (None, saved["model"]):
        inherited = merged(inherited, saved)
    given = merged(merged({}, inherited), given)
    entry = model_entry(str(given.get("model") or "lstnet"))
    data = given.get("data")
    source = data.get("source", "demo") if isinstance(data, Mapping) else "demo"
    is_demo = source in ("demo", f"{IN_MEMORY}demo")

    defaults: dict[str, Any] = {}
    if uses_defaults:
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
    parent = recipe.init_from
    filled = {
        "architecture": entry.resolve(recipe.architecture),
        "init_from": parent if parent and is_starter(parent) else _absolute(parent),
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
    """A section whose lines are all commented out reads as null, and changes nothing."""
    return key in Recipe.model_fields and key not in ("init_from", "seed", "select_by", "refit")


def _layer(values: Mapping[str, Any]) -> dict[str, Any]:
    """One file's or command's values. Its decoding settings choose the method that obeys them."""
    layer = merged({}, values)
    if isinstance(layer.get("decoding"), Mapping):
        layer["decoding"] = with_method(layer["decoding"])
    return layer


def _read_chain(path: Path, depth: int = 0) -> tuple[dict[str, Any], bool]:
    """A file's values over those that it `extends`, and whether the defaults lie under them."""
    if depth > LONGEST_CHAIN:
        raise ConfigError(f"The recipes that {path} extends go round in a circle.")
    values = read_yaml(path)
    check_format_version(values.pop("format_version", 1), FORMAT_VERSION, str(path))
    parent = values.pop("extends", "defaults")
    if parent in (None, "defaults"):
        return _layer(values), parent is not None
    base, uses_defaults = _read_chain(find_recipe(str(parent), path.parent), depth + 1)
    return merged(base, _layer(values)), uses_defaults


def _inherited(given: Mapping[str, Any], resumed: Mapping[str, Any]) -> dict[str, Any]:
    from keras_caption.inference.model_file import model_path, read_model_spec

    features = merged(resumed, given).get("features")
    named = features.get("backbone") if isinstance(features, Mapping) else None
    saved = read_model_spec(model_path(str(given["init_from"]), named and str(named)))
    values: dict[str, Any] = {"model": saved.name, "architecture": saved.architecture}
    if saved.vocabulary.as_written:
        values["text"] = {"as_written": True}
    return values | backbone_settings(saved)


def backbone_settings(model_spec: "ModelSpec") -> dict[str, Any]:
    """The recipe values that give a model the features that it was made for."""
    if not (spec := model_spec.backbone):
        return {}
    is_folder = spec.source and not spec.revision
    backbone = spec.source if is_folder else spec.name
    features = {"backbone": backbone, "grid": spec.grid, "pooled": spec.pooled}
    return {"features": features | {"trainable_blocks": spec.trainable_blocks}}


def _absolute(path: str | None, names: Container[str] = ()) -> str | None:
    """So that a saved recipe reruns from any folder. `names` are not paths."""
    return path if path is None or path in names else str(Path(path).expanduser().absolute())
