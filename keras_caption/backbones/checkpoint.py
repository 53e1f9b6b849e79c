"""Finding a backbone's files, in a local folder or on the Hugging Face hub."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keras_caption.backbones.checksums import remembered_checksums
from keras_caption.errors import ConfigError, StorageError
from keras_caption.progress import note

CONFIG = "config.json"
PREPROCESSOR = "preprocessor_config.json"
WEIGHTS = "model.safetensors"


@dataclass(frozen=True)
class Checkpoint:
    """An absolute folder, or a hub id with a revision (None: the hub's main branch)."""

    source: str
    revision: str | None = None

    def pinned(self) -> "Checkpoint":
        """The same files by their commit, so that later changes on the hub do not reach us."""
        if self._is_folder:
            return self
        return Checkpoint(self.source, revision=self.file(CONFIG).parent.name)

    def file(self, name: str) -> Path:
        if not self._is_folder:
            return self._from_hub(name)
        path = Path(self.source, name)
        if not path.is_file():
            raise StorageError(f"The backbone file {path} is missing.")
        return path

    def settings(self, name: str) -> dict[str, Any]:
        path = self.file(name)
        try:
            settings = json.loads(path.read_bytes())
        except (OSError, ValueError, RecursionError) as error:
            raise StorageError(f"Cannot read {path}: {error}.") from error
        if not isinstance(settings, dict):
            raise StorageError(f"Cannot read {path}: it holds no JSON object.")
        return settings

    def checksum(self) -> str:
        path = self.file(WEIGHTS)
        try:
            with remembered_checksums("weights") as checksums:
                return checksums.of(path)
        except OSError as error:
            raise StorageError(f"Cannot read {path}: {error.strerror}.") from error

    @property
    def _is_folder(self) -> bool:
        return Path(self.source).is_absolute()

    def _from_hub(self, name: str) -> Path:
        import huggingface_hub as hub
        from huggingface_hub import errors

        try:
            # Asking the cache first keeps later runs quick, and working with no network.
            cached = hub.try_to_load_from_cache(self.source, name, revision=self.revision)
            if isinstance(cached, str):
                return Path(cached)
            note(f"Downloading {name} of {self.source}")
            return Path(hub.hf_hub_download(self.source, name, revision=self.revision))
        except (errors.HFValidationError, errors.RepositoryNotFoundError) as error:
            raise ConfigError(
                f"The backbone '{self.source}' is neither a folder nor a model that the "
                "Hugging Face hub lets you read."
            ) from error
        # What a failed connection raises depends on the HTTP client of the hub's release.
        except Exception as error:
            offline = isinstance(error, errors.LocalEntryNotFoundError)
            if isinstance(error, errors.EntryNotFoundError) and not offline:
                raise StorageError(f"The hub model {self.source} has no {name}.") from error
            reason = "the hub cannot be reached" if offline else str(error).partition("\n")[0]
            raise StorageError(
                f"Cannot download {name} of {self.source}: {reason.rstrip('.')}. To work offline, "
                f"copy the files of https://huggingface.co/{self.source} into a folder, and give "
                "that folder as the backbone: --backbone, or --backbone-weights with a saved model."
            ) from error
