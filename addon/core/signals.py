"""Temporary handlers for the signals that ask a process to terminate."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

TERMINATION_SIGNALS = [
    number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
]


class TerminationRequest(KeyboardInterrupt):
    def __init__(self, signal_number: int) -> None:
        super().__init__()
        #: As a shell reports a process that this signal ended.
        self.exit_status = 128 + signal_number


def raise_on_termination_signals() -> AbstractContextManager[None]:
    """Raise TerminationRequest for each termination signal, so that cleanup code runs.

    This replaces Blender's own SIGINT handler, which cancels one render and lets the program continue.
    """

    def raise_request(number: int) -> None:
        raise TerminationRequest(number)

    # `nohup` ignores SIGHUP, and it must stay ignored.
    numbers = [
        number
        for number in TERMINATION_SIGNALS
        if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN
    ]
    return handle_signals(numbers, raise_request)


@contextmanager
def defer_termination_signals() -> Iterator[None]:
    """Deliver termination signals after the block. Has no effect outside the main thread."""
    received: list[int] = []
    # A handler that was installed from C reads as None, and could not be restored.
    numbers = [number for number in TERMINATION_SIGNALS if signal.getsignal(number) is not None]
    try:
        with handle_signals(numbers, received.append):
            yield
    finally:
        for number in received:
            signal.raise_signal(number)


@contextmanager
def handle_signals(numbers: list[signal.Signals], handler: Callable[[int], None]) -> Iterator[None]:
    """Call `handler(number)` for the signals in `numbers` until the block ends."""
    with ExitStack() as cleanup:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                previous = signal.signal(number, lambda received, _frame: handler(received))
                cleanup.callback(signal.signal, number, previous or signal.SIG_DFL)
        yield
