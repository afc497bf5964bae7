"""Writing a file so that a failure never harms the one that is already there."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from windowq.core.errors import WindowqError

PathLike: TypeAlias = str | os.PathLike[str]


def check_writable(path: PathLike, *others: object) -> None:
    """Refuse an output path before a long run, also if it is one of the task's `others`."""
    target = Path(path).resolve()
    for other in others:
        name = os.fspath(other) if isinstance(other, str | os.PathLike) else ""
        if name and target in (Path(name).resolve(), Path(name.rpartition(":")[0]).resolve()):
            raise WindowqError(f"writing {path} would overwrite {other}: choose another name")
    if target.exists() and not target.is_file():
        raise WindowqError(f"cannot write {path}: it is not a regular file")
    if not target.parent.is_dir():
        raise WindowqError(f"cannot write {path}: the folder {target.parent} does not exist")
    if not os.access(target.parent, os.W_OK):
        raise WindowqError(f"cannot write {path}: the folder {target.parent} is read-only")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a draft path to write. It replaces `path` only once it is whole and on disk."""
    check_writable(path)
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex[:12]}{''.join(target.suffixes[-2:])}")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise WindowqError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        draft.unlink(missing_ok=True)
