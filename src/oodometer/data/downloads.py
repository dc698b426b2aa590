"""Fetches a file whose checksum is known. Only a whole, right file is ever kept."""

from pathlib import Path

import pooch
from rich.console import Console
from rich.progress import DownloadColumn, Progress, TransferSpeedColumn

from oodometer.errors import MissingDataError

TIMEOUTS = (5, 30)
"""Seconds to connect, and of silence once connected."""


class _Bar:
    """What pooch expects of a progress bar."""

    total = 0

    def __init__(self, progress: Progress, name: str) -> None:
        self.progress, self.task = progress, progress.add_task(f"Downloading {name}", total=None)

    def update(self, size: int) -> None:
        self.progress.update(self.task, advance=size, total=self.total or None)

    def reset(self) -> None:
        self.progress.update(self.task, completed=0)

    def close(self) -> None:
        self.progress.refresh()


def download(url: str, md5: str, target: Path, by_hand: Path) -> None:
    """Save `url` as `target`, or else advise putting it at `by_hand`."""
    pooch.get_logger().setLevel("WARNING")
    columns = *Progress.get_default_columns(), DownloadColumn(), TransferSpeedColumn()
    try:
        with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
            fetch = pooch.HTTPDownloader(_Bar(progress, target.name), 2**16, timeout=TIMEOUTS)
            pooch.retrieve(url, f"md5:{md5}", target.name, target.parent, downloader=fetch)
    except (OSError, ValueError) as error:
        raise MissingDataError(
            f"could not download {target.name}: {_cause(error)}. "
            f"Get it from {url} (MD5 {md5}) and save it as {by_hand}"
        ) from error


def _cause(error: Exception) -> str:
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answered {response.status_code}"
    if hasattr(error, "request"):
        return f"the connection failed ({type(error).__name__})"
    return str(error) if isinstance(error, OSError) else "what arrived has the wrong checksum"
