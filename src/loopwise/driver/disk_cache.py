"""Machine code on disk, so that a later process need not compile it again.

An entry is named by a digest of a key, which includes the processor and the versions. It starts
with a digest of its name and contents, and appears whole, by renaming. Whatever goes wrong here
costs only a compilation. Since entries are run, a folder that others can write to is not used.
"""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from loopwise import system

VARIABLE = "LOOPWISE_CACHE_DIR"
"""Names the folder. If it is set but empty, there is no cache."""
MOST_BYTES = 2**28
"""Past this, the entries that were used longest ago are removed."""
_SUFFIX = ".loopwise"
_DIGEST_BYTES = hashlib.sha256().digest_size


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    if (code := read(key)) is None:
        write(key, code := make())
    return code


def read(key: str) -> bytes | None:
    if not (path := _path(key)):
        return None
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        if entry[:_DIGEST_BYTES] == _seal(path, code := entry[_DIGEST_BYTES:]):
            with contextlib.suppress(OSError):
                path.touch()
            return code
    return None


def write(key: str, code: bytes) -> None:
    if path := _path(key):
        with contextlib.suppress(OSError):
            _write(path, _seal(path, code) + code)
            if path.name.startswith("00"):  # One write in 256.
                _trim(path.parent)


def _path(key: str) -> Path | None:
    folder = _folder()
    return folder and folder / (hashlib.sha256(key.encode()).hexdigest() + _SUFFIX)


def _seal(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


def _folder() -> Path | None:
    name = os.environ.get(VARIABLE)
    if name is None:
        import platformdirs

        default = platformdirs.user_cache_dir("loopwise")
        name = default if os.path.isabs(default) else ""  # Without a home, it starts with "~".
    if not name:
        return None
    try:
        (folder := Path(name)).mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder if system.is_private(folder) else None
    except OSError:
        return None


def _write(path: Path, entry: bytes) -> None:
    descriptor, draft = tempfile.mkstemp(_SUFFIX, "draft", path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(entry)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _trim(folder: Path) -> None:
    entries = sorted((-(s := x.stat()).st_mtime, s.st_size, x) for x in folder.glob(f"*{_SUFFIX}"))
    total = 0
    for _, size, path in entries:
        if (total := total + size) > MOST_BYTES:
            path.unlink(missing_ok=True)
