"""The container of every checkpoint: a NumPy .npz archive, with JSON metadata under `about`."""

import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gflowlab._utils.atomic import open_atomic
from gflowlab.engine.env_validation import compare_fingerprints
from gflowlab.envs.base import Environment
from gflowlab.envs.enumerable import EnumerableEnv
from gflowlab.envs.probe import probe_environment

type FilePath = str | os.PathLike[str]
type Metadata = dict[str, Any]
type Arrays = dict[str, np.ndarray]

#: The exception types that reading a corrupt checkpoint may raise.
CORRUPTION_ERRORS = (
    *(ValueError, KeyError, TypeError, IndexError, AttributeError, EOFError, OSError, RuntimeError),
    *(zipfile.BadZipFile, zlib.error),
)


def write_checkpoint(path: FilePath, metadata: Metadata, arrays: dict[str, Any]) -> None:
    """Write `metadata` and `arrays` to `path` atomically."""
    output_path = Path(path).expanduser().resolve()
    if output_path.is_dir() or not output_path.parent.is_dir():
        raise ValueError(f"path={str(path)!r}: name a file in a directory that exists.")
    with open_atomic(output_path) as file:
        np.savez_compressed(file, about=json.dumps(metadata), **arrays)


def read_checkpoint(path: FilePath, class_name: str, max_version: int) -> tuple[Metadata, Arrays]:
    """Return the contents of `path`, which must have been saved by the class `class_name`."""
    with Path(path).expanduser().open("rb") as file, report_corruption(path):
        arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        metadata = json.loads(arrays["about"].item())
        version, saved_class = metadata["version"], metadata.get("class", "GFNAgent")
    if saved_class != class_name:
        raise ValueError(f"path={str(path)!r} holds a {saved_class}: use {saved_class}.load.")
    if version not in range(1, max_version + 1):
        raise ValueError(
            f"path={str(path)!r} has format version {version}: upgrade gflowlab to read it."
        )
    return metadata, arrays


def make_corruption_error(path: FilePath) -> ValueError:
    return ValueError(
        f"path={str(path)!r} is damaged, or is not a checkpoint: use another copy of it."
    )


@contextmanager
def report_corruption(path: FilePath) -> Iterator[None]:
    """Replace any of `CORRUPTION_ERRORS` by an error that names `path`."""
    try:
        yield
    except CORRUPTION_ERRORS:
        raise make_corruption_error(path) from None


def get_fingerprint_arrays(env: Environment, prefix: str = "env.") -> Arrays:
    """Return the fingerprint of `env`, with sampled rewards if they are computed in TensorFlow."""
    fingerprint = env.get_fingerprint()
    if not (isinstance(env, EnumerableEnv) or env.python_reward):
        fingerprint |= {"rewards": probe_environment(env)}
    return {prefix + key: array for key, array in fingerprint.items()}


def find_mismatches(arrays: Arrays, env: Environment, prefix: str = "env.") -> set[str]:
    """Return the keys at which the fingerprint in `arrays` differs from that of `env`."""
    stored_fingerprint = {
        key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)
    }
    return compare_fingerprints(stored_fingerprint, get_fingerprint_arrays(env, prefix=""))
