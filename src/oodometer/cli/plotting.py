from argparse import Namespace

from oodometer.results import plots
from oodometer.results.collection import leaderboard
from oodometer.results.pictures import plot


def command(arguments: Namespace) -> int:
    plots.check_picture_path(arguments.out)
    figure = plot(
        leaderboard(*arguments.folders),
        arguments.kind,
        extractor=arguments.extractor,
        scorer=arguments.scorer,
        source=arguments.source,
        monitors=arguments.monitor,
        scenario=arguments.scenario,
    )
    plots.save(figure, arguments.out)
    return 0
