"""Makes Ctrl+C end a command cleanly, also in the seconds in which its libraries are being imported."""

import importlib
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def interruptible() -> Iterator[None]:
    """After Ctrl+C, any error leaves the block as `KeyboardInterrupt`. Compiled modules turn that into other errors."""
    was_pressed = False

    def interrupt(*_: object) -> None:
        nonlocal was_pressed
        was_pressed = True
        raise KeyboardInterrupt

    # A program that calls the command may have a handler of its own, and a background job ignores the signal.
    is_default = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    takes_over = is_default and threading.current_thread() is threading.main_thread()
    if takes_over:
        signal.signal(signal.SIGINT, interrupt)
    try:
        # torch would import NumPy itself, swallow a Ctrl+C in it, and go on with half a module.
        importlib.import_module("numpy")
        yield
    except Exception as error:
        if was_pressed:
            raise KeyboardInterrupt from error
        raise
    finally:
        if takes_over:
            signal.signal(signal.SIGINT, signal.default_int_handler)
