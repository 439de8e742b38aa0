"""Gives each live run a folder that no other can take."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from training.run_folder import RunFolder
from training.runtime import Runtime


@contextmanager
def claim_folder(out: Path | None, name: str, runtime: Runtime, *, latest: bool) -> Iterator[RunFolder]:
    """`out`, or else the first unused one of runs/NAME, runs/NAME-2 and so on, or the `latest` used one."""
    with ExitStack() as stack:
        if runtime.is_main:
            if out is None and not latest:
                out, is_new = next(filter(_make, _numbered(name))), True
            else:
                is_new = _make(out := out or _latest(name))
            if is_new:
                stack.callback(_remove_if_empty, out)
            stack.enter_context(_locked(out))
        yield RunFolder(runtime.from_main(out))


def _numbered(name: str) -> Iterator[Path]:
    return (Path("runs", name if number == 1 else f"{name}-{number}") for number in count(1))


def _latest(name: str) -> Path:
    """A run that could not start leaves a gap in the numbers."""
    used = [path.name.removeprefix(f"{name}-") for path in Path("runs").glob(f"{name}-*")]
    number = max(map(int, filter(str.isdecimal, used)), default=1)
    return Path("runs", name if number == 1 else f"{name}-{number}")


def _make(path: Path) -> bool:
    """Of several processes that try together, exactly one succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        path.mkdir()
        return True
    return False


def _remove_if_empty(path: Path) -> None:
    with suppress(OSError):
        path.rmdir()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The system frees the lock when its process ends, so a killed run leaves none to clear."""
    path = folder / ".train.lock"
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The run before may have removed the file between our opening and locking it.
            busy = not os.path.samestat(os.fstat(file.fileno()), path.stat())
        except BlockingIOError, FileNotFoundError:
            busy = True
        except OSError:  # Some cluster file systems have no locks, and runs must still start there.
            busy = False
        if busy:
            raise ValueError(f"{folder} is in use by a run that is still going; stop it, or choose another --out")
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
