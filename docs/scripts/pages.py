"""Writes generated tables into the docs, between their markers."""

import re
from functools import cache
from pathlib import Path

import oodometer
from oodometer.files import write_atomically
from oodometer.results.render.markdown import markdown_grid
from oodometer.results.tables.table import Cell, Table

ROOT = Path(__file__).resolve().parents[2]


def results_of(suite):
    return oodometer.leaderboard(*ROOT.glob(f"results/{suite}-v[0-9]*"))


@cache
def board_of(suite):
    (board,) = results_of(suite).boards
    return board


def by_method(board):
    return {standing.record.method: standing.result for standing in board.everyone}


def first_with_delays(board):
    return next(standing for standing in board.everyone if standing.record.drift)


def table(header, rows, text_columns=1):
    cells = [[each if isinstance(each, Cell) else str(each) for each in row] for row in rows]
    return markdown_grid(Table("", header, cells, text_columns=text_columns)) + "\n"


def pages():
    """The README and every page of the docs, in subfolders too."""
    return [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def fill(name, text):
    """Put the text between `<!-- generated: NAME -->` and `<!-- end -->`, wherever they are."""
    block = re.compile(rf"(<!-- generated: {re.escape(name)} -->\n).*?(<!-- end -->)", re.DOTALL)
    contents = {page: page.read_text(encoding="utf-8") for page in pages()}
    marked = [page for page, content in contents.items() if block.search(content)]
    if not marked:
        raise SystemExit(f"no page has the block <!-- generated: {name} -->")
    for page in marked:
        filled = block.sub(lambda found: f"{found[1]}\n{text}\n{found[2]}", contents[page])
        write_atomically(page, filled.encode())
