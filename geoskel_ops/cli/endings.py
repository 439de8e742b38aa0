"""How every command ends: with an exit status and at most one message, and without a traceback."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress

import torch

# As a shell reports the signals SIGINT and SIGPIPE.
_INTERRUPTED, _OUTPUT_CLOSED = 130, 141


def exit_status(program: str, work: Callable[[], None], after_interrupt: str = "", after_no_memory: str = "") -> int:
    """`work` parses the arguments too, since --help is output like any other."""
    message = ""
    try:
        work()
        print(end="", flush=True)
        return 0
    except BrokenPipeError:  # A reader such as `head` has all that it wants.
        return _OUTPUT_CLOSED
    except KeyboardInterrupt:
        message = f"interrupted. {after_interrupt}"
        return _INTERRUPTED
    except OSError as error:
        message = f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}"
    except ValueError as error:
        message = f"error: {error}"
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        message = f"error: out of memory. {after_no_memory}"
    finally:
        if message:
            with suppress(OSError):
                print(f"{program}: {message}".rstrip(), file=sys.stderr)
        _drop_unwritable_output()
    return 1


def is_out_of_memory(error: Exception) -> bool:
    # PyTorch's CPU allocator and our kernels raise a plain RuntimeError.
    says_so = "allocate memory" in str(error) or "out of memory" in str(error)
    return says_so or isinstance(error, MemoryError | torch.OutOfMemoryError)


def _drop_unwritable_output() -> None:
    """Otherwise Python tries it again at exit, and reports the failure as an ignored exception."""
    for stream in (sys.stdout, sys.stderr):
        try:
            print(end="", file=stream, flush=True)
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
