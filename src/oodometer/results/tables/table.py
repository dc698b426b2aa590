"""The table that every renderer takes. This module imports nothing heavy."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple


class Cited(NamedTuple):
    """Some words, and the BibTeX keys of the works that LaTeX cites after them."""

    text: str
    keys: Sequence[str] = ()


@dataclass
class Cell:
    """One entry of a table: the text to print, and the numbers behind that text."""

    text: str = ""
    value: float | None = None
    """The unrounded number, by which the cell is sorted, compared and coloured."""
    interval: tuple[float, float] | None = None
    """The two ends of the value's 95% interval."""
    detail: str = ""
    """What follows the text in parentheses, or under it on the site, such as the interval."""
    tag: str = ""
    """A word that marks a row's name, such as `probe`."""
    bold: bool = False
    mark: str = ""
    """A sign of significance, such as `†`."""
    paper_name: Sequence[Cited] = ()
    """What LaTeX prints in place of the text."""

    def __str__(self) -> str:
        remarks = "".join(f" ({each})" for each in (self.detail, self.tag) if each)
        return self.text + self.mark + remarks


@dataclass
class Column:
    """The heading of a column."""

    label: str
    lower_is_better: bool = False
    detail: str = ""
    """A second line under the label, which only the site has room for."""
    is_main: bool = False
    """Whether the table is ranked by it. On a narrow page, it alone keeps its intervals."""
    follows: bool = False
    """Whether it belongs with the column to its left, should the table be split."""


@dataclass
class Table:
    """A titled table with notes. A plain string stands for a column or a cell of that text."""

    title: str
    header: Sequence[Column | str]
    rows: Sequence[Sequence[Cell | str]]
    notes: list[str] = field(default_factory=list)
    text_columns: int = 1
    """How many columns, from the left, hold names and not numbers."""
    credits: Sequence[Cited] = ()
    """What LaTeX adds to the notes, to cite the data."""

    @property
    def columns(self) -> list[Column]:
        """The header, with each plain string as a `Column`."""
        return [Column(each) if isinstance(each, str) else each for each in self.header]

    @property
    def cells(self) -> list[list[Cell]]:
        """The rows, with each plain string as a `Cell`."""
        return [[Cell(c) if isinstance(c, str) else c for c in row] for row in self.rows]

    def with_note(self, note: str) -> Table:
        """A copy that has one more note at the end."""
        return replace(self, notes=[*self.notes, note])

    def embolden_best(self, column_numbers: Iterable[int]) -> None:
        """Make the best cell of each of these columns bold, and any that ties to three decimals."""
        rows = self.cells
        for number in column_numbers:
            cells = [row[number] for row in rows]
            values = [round(cell.value, 3) for cell in cells if cell.value is not None]
            best = (min if self.columns[number].lower_is_better else max)(values, default=None)
            for cell in cells:
                cell.bold = cell.value is not None and round(cell.value, 3) == best
