"""The `oodometer` command: runs the chosen verb, and turns its outcome into an exit status."""

import importlib
import logging
import sys
import traceback
from argparse import Namespace
from collections.abc import Sequence

from oodometer.cli import statuses
from oodometer.cli.overwriting import refuse_to_overwrite_inputs
from oodometer.cli.parser import make_parser
from oodometer.cli.streams import guard_streams
from oodometer.cli.terminal import print_message
from oodometer.errors import InputError, describe_error
from oodometer.registry.catalogue import load_file
from oodometer.scoring.process_tuning import tune_process


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, by default that of this process, and return its exit status."""
    if argv is None:  # the process is the command's own, and not a caller's
        tune_process()
    callers_streams = sys.stdout, sys.stderr
    stdout = guard_streams()
    try:
        status = _parse_and_run(argv)
        stdout.flush()
        if stdout.lost:
            print_message(f"error: stdout: the output was lost: {stdout.lost.strerror}")
            return status or statuses.BAD_INPUT
        return status
    finally:
        # The command's own process keeps its guards, for whatever is printed while it exits.
        if argv is not None:
            sys.stdout, sys.stderr = callers_streams


def _parse_and_run(argv: Sequence[str] | None) -> int:
    arguments = Namespace(debug=False)
    try:
        try:
            make_parser().parse_args(argv, arguments)
        except SystemExit as stop:  # argparse has printed the help, the version or an error
            return statuses.BAD_INPUT if stop.code else statuses.OK
        return _run(arguments)
    except BaseException as error:  # a plug-in's `sys.exit(0)` must not pass for success
        with_traceback = arguments.debug or getattr(arguments, "raise_errors", False)
        if with_traceback:
            for line in "".join(traceback.format_exception(error)).splitlines():
                print_message(line)
        status, message = _explain(error)
        if status == statuses.UNEXPECTED and not with_traceback:
            message += ". Add --debug for the traceback."
        print_message(message)
        return status


def _run(arguments: Namespace) -> int:
    if arguments.debug:
        logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
        logging.getLogger("oodometer").setLevel(logging.DEBUG)
    if arguments.verb == "run":
        from oodometer.cli.running import mark_as_started

        mark_as_started(arguments)
    for path in getattr(arguments, "plugin", ()):
        load_file(path)
    refuse_to_overwrite_inputs(arguments)
    module, _, function = arguments.handler.partition(".")
    return getattr(importlib.import_module(f"oodometer.cli.{module}"), function)(arguments)


def _explain(error: BaseException) -> tuple[int, str]:
    """The exit status for an error, and one line about it."""
    if isinstance(error, InputError):
        return statuses.BAD_INPUT, f"error: {error}"
    if isinstance(error, OSError):
        where = f"{error.filename}: " if error.filename else ""
        return statuses.BAD_INPUT, f"error: {where}{error.strerror or error}"
    if isinstance(error, MemoryError):
        return statuses.BAD_INPUT, f"error: out of memory. {error}"
    if isinstance(error, KeyboardInterrupt):
        message = "Interrupted. What was finished is cached: the same command resumes."
        return statuses.INTERRUPTED, message
    return statuses.UNEXPECTED, f"unexpected error: {describe_error(error)}"
