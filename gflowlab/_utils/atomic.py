"""Atomic file writes."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def open_atomic(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a temporary binary file that replaces `path` if the `with` block succeeds.

    Readers see either the previous contents or the complete new contents. After an exception, such
    as a full disk or a `KeyboardInterrupt`, `path` is unchanged and the temporary file is removed.

    Args:
        path: Destination file, in an existing directory. A symbolic link is followed.

    Yields:
        The temporary file, open for writing.
    """
    destination_path = Path(path).resolve()
    # The temporary name omits the destination's name, which may already have the maximum length.
    temporary_path = destination_path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary_path.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(destination_path)
    finally:
        temporary_path.unlink(missing_ok=True)
