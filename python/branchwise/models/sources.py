"""Finds a checkpoint's files, in a folder or on the Hugging Face Hub."""

from __future__ import annotations

import importlib
import inspect
import json
import os
import re
import warnings
from collections.abc import Mapping
from http import HTTPStatus
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any

from branchwise.base import files

Source = str | os.PathLike[str]

OPTIONS = ("revision", "subfolder", "variant", "cache_dir", "token", "local_files_only", "force_download")
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_COMMIT = re.compile("[0-9a-f]{40}")


def _import_hub() -> ModuleType:
    try:
        return importlib.import_module("huggingface_hub")
    except ImportError as error:
        raise ImportError(
            "loading a model needs huggingface_hub: pip install 'branchwise[models]'"
        ) from error


class Files:
    """The files of one version of a model. `options` are those of `hf_hub_download`."""

    def __init__(
        self, source: Source, subfolder: str | None = None, variant: str | None = None, **options: Any
    ) -> None:
        self.source = source
        self.variant = variant
        self._subfolder = subfolder or ""
        self._options = options
        self._failure: str | None = None  # Why the Hub could not say whether it has the latest file.
        self._is_folder = Path(source).is_dir()
        if self._is_folder:
            if options.get("revision") not in (None, "main"):
                raise ValueError(f"revision chooses among versions on the Hub, but {source} is a folder")
        elif not isinstance(source, str) or not _HUB_NAME.fullmatch(source) or Path(source).exists():
            raise FileNotFoundError(
                f"{source} is neither a folder nor the name of a model on the Hugging Face Hub"
            )

    def find(self, name: str) -> Path | None:
        """Return the path of a file, or `None` if the model has no such file."""
        if not isinstance(name, str) or name.startswith("/") or ".." in PurePosixPath(name).parts:
            raise ValueError(f"{self.source} names the file {name!r}, which is not inside it")
        if not self._is_folder:
            return self._download(PurePosixPath(self._subfolder, name))
        path = Path(self.source, self._subfolder, name)
        return path if path.is_file() else None

    def optional(self, name: str) -> Path | None:
        """Like `find`, but warn if the model may have the file, and the Hub could not be asked."""
        path = self.find(name)
        if self._failure is not None:
            warn(f"{self.source} is loaded without any {name}, which could not be fetched: {self._failure}")
        return path

    def require(self, name: str) -> Path:
        """Return the path of a file that the model must have."""
        path = self.find(name)
        if path is None:
            raise self.lacks(name)
        return path

    def lacks(self, name: str) -> FileNotFoundError:
        """Return the error for a missing file."""
        if self._is_folder:
            return FileNotFoundError(
                f"the checkpoint folder {Path(self.source, self._subfolder)} has no {name}"
            )
        revision = self._options.get("revision") or "main"
        return FileNotFoundError(
            f"{self.source} is not a folder, and for its revision {revision} neither the Hugging Face Hub "
            f"nor its cache gave {name}. {self._failure or ''}".rstrip()
        )

    def _download(self, name: PurePosixPath) -> Path | None:
        hub, self._failure = _import_hub(), None
        try:
            path = Path(hub.hf_hub_download(self.source, str(name), **self._options))
        except hub.utils.LocalEntryNotFoundError as error:
            if not self._is_absence_expected(hub, name, error):
                self._failure = str(error.__cause__ or error)
            return None
        except hub.utils.EntryNotFoundError:
            return None
        except Exception as error:  # The Hub's errors have no common base.
            raise FileNotFoundError(
                f"{self.source} is not a folder, and its {name} could not be fetched "
                f"from the Hugging Face Hub: {error}"
            ) from error
        # A branch may move between two downloads, so the other files come from this one's commit.
        snapshot = path.parents[len(name.parts) - 1].name
        if _COMMIT.fullmatch(snapshot):
            self._options["revision"] = snapshot
        return path

    def _is_absence_expected(self, hub: ModuleType, name: PurePosixPath, error: Exception) -> bool:
        response = getattr(error.__cause__, "response", None)
        if getattr(response, "status_code", None) == HTTPStatus.NOT_FOUND:  # A mirror says no more than this.
            return True
        if self._options.get("local_files_only") or hub.constants.HF_HUB_OFFLINE:
            return True
        where = {key: self._options.get(key) for key in ("cache_dir", "revision")}
        return hub.try_to_load_from_cache(self.source, str(name), **where) is not None


def warn(message: str) -> None:
    """Issue a warning from the line that called `from_pretrained`."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def json_text(contents: Mapping[str, object]) -> str:
    """Return the text of a JSON file for an object, in which numbers and lists may be NumPy's."""
    return json.dumps(contents, indent=2, default=_as_json) + "\n"


def _as_json(value: Any) -> object:
    if not hasattr(value, "tolist"):
        raise TypeError(f"a setting is {value!r:.60}, which JSON cannot hold")
    return value.tolist()


def write_text(path: Path, text: str) -> None:
    """Write a file, which replaces an earlier one only once it is whole."""
    with files.replacing(path) as partial:
        partial.write_text(text)


def read_json(path: Path) -> dict[str, Any]:
    """Return the object in a JSON file."""
    try:
        contents = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is truncated or is not JSON: {error}") from None
    if not isinstance(contents, dict):
        raise ValueError(f"{path} must hold a JSON object, not a {type(contents).__name__}")
    return contents
