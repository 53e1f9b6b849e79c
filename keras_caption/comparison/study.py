"""A study names the variants to compare. Reading one needs no TensorFlow."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import Field

from keras_caption.errors import CaptionError, ConfigError
from keras_caption.files import check_format_version
from keras_caption.metrics import METRICS
from keras_caption.metrics.significance import variant_pairs
from keras_caption.recipes.resolving import CONFIGS, find_recipe
from keras_caption.recipes.yaml_files import read_yaml
from keras_caption.settings import Settings, validated

FORMAT_VERSION = 1
STUDIES = CONFIGS / "studies"
MAX_SEEDS = 1000
MAX_FOLDER_NAME = 60
# YAML reads a key with nothing after it as null.
RecipeValues = Annotated[dict[str, Any], pydantic.BeforeValidator(lambda v: {} if v is None else v)]


class Study(Settings):
    """Variants of a recipe. Their sizes and schedule come from `config`, or from the defaults.

    Attributes:
        title: The heading of the tables and the report.
        variants: By name, the recipe values that set each one apart. One may be its own `config`.
        shared: Recipe values for all of them.
        config: The recipe that they start from.
        baseline: The variant that the others are set against. Without one, every pair is tested.
        seeds: How many runs each variant gets.
        published: By variant, a paper's own scores, to show beside ours.
    """

    # `0.1` is as good a name for a variant as `lambda 0.1`.
    model_config = pydantic.ConfigDict(coerce_numbers_to_str=True)

    title: str
    variants: dict[str, RecipeValues] = Field(min_length=1)
    shared: RecipeValues = Field(default_factory=dict)
    config: str | None = None
    baseline: str | None = None
    seeds: int = Field(3, ge=1, le=MAX_SEEDS)
    published: dict[str, dict[Literal[METRICS], float]] = Field(default_factory=dict)  # type: ignore[valid-type]

    @pydantic.model_validator(mode="after")
    def _check_names(self) -> Self:
        variant_pairs(self.variants, self.baseline)  # Refuses an unknown baseline.
        if unknown := self.published.keys() - self.variants.keys():
            raise ValueError(f"'{min(unknown)}' has published scores, but is not a variant.")
        owners: dict[str, str] = {}
        for name in self.variants:
            if (owner := owners.setdefault(folder_name(name), name)) != name:
                raise ValueError(
                    f"The variants '{owner}' and '{name}' would share the folder "
                    f"{folder_name(name)}. Give them names that differ in a letter or digit."
                )
        return self


@contextlib.contextmanager
def prefixing_errors(source: str | Path) -> Iterator[None]:
    """Begin the message of any refusal with the file or variant that it concerns."""
    try:
        yield
    except CaptionError as error:
        raise type(error)(f"{source}: {error}") from error


def folder_name(name: str) -> str:
    """Return `name` as one plain part of a path, on any file system."""
    return "-".join(re.findall(r"\w+", name.lower()))[:MAX_FOLDER_NAME] or "variant"


def find_study(name: str) -> Path | None:
    """Return the YAML file or named study that `name` stands for, if any."""
    for path in (Path(name).expanduser(), STUDIES / f"{name}.yaml", STUDIES / name):
        if path.suffix.lower() in (".yaml", ".yml") and path.is_file():
            return path
    return None


def read_study(path: Path) -> Study:
    """Read and check a study file."""
    values = read_yaml(path)
    check_format_version(values.pop("format_version", 1), FORMAT_VERSION, str(path))
    if "variants" not in values:
        raise ConfigError(
            f"{path} is not a study: it has no 'variants'. If it is a recipe, give it as --config."
        )
    with prefixing_errors(path):
        study = validated(Study, {"title": path.stem} | values)
        variants = {name: _located(changes, path) for name, changes in study.variants.items()}
        located = _located({"config": study.config, "variants": variants}, path)
        return study.model_copy(update=located)


def study_of_models(models: Sequence[str]) -> Study:
    """Return the study that `--models` stands for."""
    if repeated := [name for name in models if models.count(name) > 1]:
        raise ConfigError(f"'{repeated[0]}' is named twice. For more runs of it, raise --seeds.")
    variants = {name: {"model": name} for name in models}
    return validated(Study, {"title": " vs ".join(models), "variants": variants})


def _located(values: dict[str, Any], study_path: Path) -> dict[str, Any]:
    """Find a recipe, which may lie beside its study."""
    if not values.get("config"):
        return values
    return values | {"config": str(find_recipe(str(values["config"]), study_path.parent))}
