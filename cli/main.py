"""The entry point. It converts each expected exception to a one-line message and an exit status."""

import gc
import json
import os
import signal
import sys
from typing import Any, NoReturn

import typer

from ..schemas.errors import InshumanError, UsageError
from . import (  # noqa: F401 (register commands)
    build_commands,
    export_commands,
    inspection_commands,
    review_commands,
    training_commands,
    version_commands,
)
from .app import app, print_result
from .terminal import print_to_stderr

EXIT_FAILURE = 1
EXIT_USAGE = 2
EXIT_INTERRUPTED = 130
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def main() -> NoReturn:
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, _handle_stop_signal)
    sys.stdout.reconfigure(errors="backslashreplace")  # pyright: ignore[reportAttributeAccessIssue]
    exit_status = run(sys.argv[1:] or ["--help"])
    gc.freeze()  # the collections at interpreter shutdown would otherwise take up to half a second
    sys.exit(exit_status)


def run(arguments: list[str]) -> int:
    """Run the command line `arguments` and return the exit status."""
    as_json = "--json" in arguments
    try:
        exit_status = app(arguments, prog_name="inshuman", standalone_mode=False) or 0
    except typer.TyperException as error:
        _report_error(error.format_message(), as_json)
        return EXIT_USAGE
    except InshumanError as error:
        _report_error(str(error), as_json, error)
        return EXIT_USAGE if isinstance(error, UsageError) else EXIT_FAILURE
    except OSError as error:
        description = error.strerror or str(error)
        _report_error(f"{description}: {error.filename}" if error.filename else description, as_json)
        return EXIT_FAILURE
    except ImportError as error:
        if not str(error).startswith(("libGL", "libglib", "libgthread")):
            raise
        _report_error(f"OpenCV needs system libraries ({error}). Run: apt-get install libgl1 libglib2.0-0", as_json)
        return EXIT_FAILURE
    if exit_status == EXIT_INTERRUPTED:
        _report_error("Interrupted. Every reply and checkpoint is saved; run the same command to resume.", as_json)
    return exit_status


def _report_error(message: str, as_json: bool, error: Exception | None = None) -> None:
    """Print the partial result of `error`, if any, to stdout and `message` to stderr."""
    result: Any = getattr(error, "result", None)
    if as_json:
        skipped = [entry.model_dump() for entry in getattr(error, "skipped", [])]
        fields = result.model_dump(mode="json") if result else {"skipped": skipped}
        print(json.dumps(fields | {"error": message}))
    elif result:
        print_result(result.model_copy(update={"stopped": None}), as_json=False)
    print_to_stderr(f"Error: {message}")


def _handle_stop_signal(*_: object) -> None:
    """The first signal lets paid calls in flight finish. A second signal exits immediately."""
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, lambda *_: os._exit(EXIT_INTERRUPTED))
    raise KeyboardInterrupt
