from argparse import Namespace

from oodometer.cli.output import chosen_format, emit
from oodometer.results.external import evaluate
from oodometer.results.views import evaluation_view


def command(arguments: Namespace) -> int:
    table = evaluate(arguments.scores)
    form = chosen_format(arguments.format, arguments.out)
    emit(form, arguments.out, lambda: [evaluation_view(table)], lambda: table)
    return 0
