"""The `oodometer` command. Each verb imports its work only when it is chosen."""

import argparse
import importlib
import importlib.metadata
import os
import sys
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from oodometer.cli.terminal import complain
from oodometer.errors import InputError
from oodometer.registry.catalogue import KINDS, load_file

FORMATS = ("table", "csv", "json", "markdown")
_EXIT = "Exit status: 0 fine, 1 a failed method or check, a regression or an alarm, 2 bad input."


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        for path in getattr(arguments, "plugin", ()):
            load_file(path)
        status = importlib.import_module(f"oodometer.cli.{arguments.module}").command(arguments)
        sys.stdout.flush()
        return int(status)
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except InputError as error:
        complain(f"error: {error}")
    except OSError as error:
        complain(
            f"error: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}"
        )
    except KeyboardInterrupt:
        complain("Interrupted. What was finished is cached: the same command resumes.")
        return 130
    return 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="oodometer",
        description="Benchmark out-of-distribution detectors and drift monitors on medical images.",
        epilog=f"Start with `oodometer run quick`. {_EXIT}",
    )
    version = importlib.metadata.version("oodometer")
    parser.add_argument("--version", action="version", version=f"oodometer {version}")
    verbs = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")

    def verb(name: str, module: str, summary: str) -> argparse.ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}."
        sub = verbs.add_parser(name, help=summary, description=description, epilog=_EXIT)
        sub.set_defaults(module=module)
        return sub

    sub = verb("list", "listing", "list the suites and plug-ins")
    sub.add_argument(
        "kind",
        nargs="?",
        choices=[f"{kind}s" for kind in KINDS],
        help="show one kind, with parameters and citations",
    )
    sub.add_argument("--json", action="store_true", help="print JSON")
    _add_plugins(sub)

    sub = verb("run", "running", "run a suite, write its results and print both leaderboards")
    sub.add_argument("suites", nargs="+", metavar="SUITE", help="a suite's name or a TOML file")
    sub.add_argument("--data", type=Path, metavar="DIR", help="default: $OODOMETER_DATA")
    sub.add_argument(
        "--out", type=Path, default="oodometer-results", metavar="DIR", help="default: %(default)s"
    )
    sub.add_argument(
        "--cache", type=Path, metavar="DIR", help="default: $OODOMETER_CACHE, or your user cache"
    )
    sub.add_argument(
        "--seed", type=int, default=0, metavar="N", help="of training, dropout, streams"
    )
    _add_plugins(sub)
    for kind in ("extractor", "scorer", "monitor"):
        sub.add_argument(
            f"--{kind}",
            action="append",
            metavar="X",
            help=f"NAME or NAME:key=value,... in place of the suite's {kind}s; repeatable",
        )
    sub.add_argument(
        "--set",
        action="append",
        default=[],
        type=_assignment,
        metavar="KEY=VALUE",
        help="change a value of the suite, as in seeds=3 or limits.test=0; repeatable",
    )
    sub.add_argument("--device", default="cpu", metavar="D", help="cpu (default), cuda or cuda:N")
    sub.add_argument("--batch-size", type=int, metavar="N", help="images per forward pass")

    sub = verb("leaderboard", "leaderboard", "print the leaderboards of stored results")
    sub.add_argument("folders", nargs="+", type=Path, metavar="DIR")
    sub.add_argument(
        "--board",
        choices=["detection", "drift", "segmentation", "severity", "paper"],
        help="default: detection and drift, but detection alone for csv and json",
    )
    _add_output(sub)

    sub = verb("evaluate", "evaluation", "compute detection figures for scores made elsewhere")
    sub.add_argument(
        "scores",
        type=Path,
        metavar="SCORES.csv",
        help="columns id, source (id = in-distribution), score (higher = more OOD), maybe patient",
    )
    _add_output(sub)

    sub = verb("chart", "charting", "tabulate and draw a control chart of a table of values")
    sub.add_argument("values", type=Path, metavar="VALUES.csv")
    sub.add_argument("--monitor", default="shewhart", metavar="X", help="default: %(default)s")
    sub.add_argument("--mean", type=float, metavar="M", help="the known in-control mean")
    sub.add_argument("--sd", type=float, metavar="S", help="the known SD of one value")
    sub.add_argument(
        "--baseline", type=int, metavar="N", help="or learn both from the first N points"
    )
    sub.add_argument("--column", default="value", metavar="NAME", help="default: %(default)s")
    sub.add_argument(
        "--by", metavar="NAME", help="a column, such as day, that groups rows into batches"
    )
    _add_plugins(sub)
    _add_output(sub, "write the chart to a .png, .svg or .pdf, or the table to any other file")

    sub = verb("plot", "plotting", "draw the stored results of one suite")
    sub.add_argument(
        "kind",
        choices=["charts", "delay", "severity"],
        help="a simulated run's control charts, delay against ARL0, or AUROC against severity",
    )
    sub.add_argument("folders", nargs="+", type=Path, metavar="DIR")
    sub.add_argument(
        "--out", type=Path, required=True, metavar="PICTURE", help=".png, .svg or .pdf"
    )
    for name in ("extractor", "scorer", "source"):
        sub.add_argument(f"--{name}", metavar="X", help="default: the first on the board")
    sub.add_argument(
        "--monitor", action="append", metavar="X", help="default: the run's; repeatable"
    )
    sub.add_argument("--scenario", default="standard", metavar="X", help="default: %(default)s")
    _add_plugins(sub)
    return parser


def _add_plugins(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--plugin",
        action="append",
        default=[],
        type=Path,
        metavar="FILE.py",
        help="load the plug-ins in a file; repeatable",
    )


def _add_output(
    parser: argparse.ArgumentParser, out: str = "write to a file, not to stdout"
) -> None:
    parser.add_argument("--format", choices=FORMATS, help="default: by --out's suffix, or table")
    parser.add_argument("--out", type=Path, metavar="PATH", help=out)


def _assignment(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:  # a string without its quotes
        return key.strip(), value
