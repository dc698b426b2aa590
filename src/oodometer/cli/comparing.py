from argparse import Namespace

from oodometer.cli.output import chosen_format, emit, write
from oodometer.results.comparison import compare
from oodometer.results.comparison_report import comparison_view, to_junit

_BRIEF_ROWS = 25


def command(arguments: Namespace) -> int:
    options = {name: getattr(arguments, name) for name in ("tolerance", "delay_tolerance", "cost")}
    comparison = compare(arguments.base, arguments.new, **options)
    form = chosen_format(arguments.format, arguments.out)
    if form == "junit":
        write(to_junit(comparison), arguments.out)
    else:
        view = comparison_view(comparison, _BRIEF_ROWS if form == "table" else None)
        emit(form, arguments.out, lambda: [view], lambda: comparison.table)
    return 1 if comparison.regressions else 0
