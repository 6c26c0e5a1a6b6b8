"""Tables of numbers as people and spreadsheets save them."""

import csv
import heapq
import math
import re
from collections.abc import Sequence
from pathlib import Path

from gateseg.core.errors import InputError
from gateseg.core.files import read_text

_MIN_SEPARATORS = 6  # in a row of any table that we read
_MISSING_VALUES = ("", "nan", "-nan", "na", "n/a", "null", "none")


def _separator(lines: list[str]) -> str:
    """Return the delimiter that splits the longest rows into the most numbers, since a comma may be a decimal one."""
    sample = heapq.nlargest(50, (line for line in lines if not line.lstrip().startswith("#")), key=len)

    def merit(mark: str) -> tuple[int, bool]:
        counts = [sum(to_number(cell.strip('" ')) is not None for cell in line.split(mark)) for line in sample]
        return sum(count for count in counts if count > 1), mark != " " and any(mark in line for line in sample)

    return max(";\t|, ", key=merit)


def read_rows(path: Path) -> list[tuple[int, list[str]]]:
    """Return the line number and cells of each row that has any. Commas, semicolons, tabs, bars or spaces delimit."""
    lines = read_text(path).splitlines()
    separator = _separator(lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, start = [], 1
    try:
        for cells in reader:
            if reader.line_num > start and any(cell.count(separator) >= _MIN_SEPARATORS for cell in cells):
                raise InputError(f"{path}, line {start}: a quotation mark takes in the rows below. Close or delete it.")
            start = reader.line_num + 1
            cells = [cell.strip() for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append((reader.line_num, cells))
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: not a table ({error}).") from None
    return rows


def refuse_thousands(path: Path, rows: Sequence[tuple[int, list[str]]], digits: int) -> None:
    """Refuse a table in which every point, or every comma, may be a thousands separator after up to `digits` digits.

    1,097 and 1.097 are a thousand or one, unless other numbers show that their mark is the decimal one.
    """
    grouped = re.compile(rf"\D?[1-9]\d{{0,{digits - 1}}}[.,]\d{{3}}")
    for mark in ",.":
        marked = ((line, cell) for line, row in rows for cell in row if mark in cell and to_number(cell) is not None)
        line, cell = next(marked, (0, ""))
        if grouped.fullmatch(cell) and all(grouped.fullmatch(other) for _, other in marked):
            raise InputError(
                f"{path}, line {line}: {cell} could be thousands or a fraction. "
                f"Write it as {cell.replace(mark, '')} or as {cell}0."
            )


def to_number(cell: str) -> float | None:
    """Read a finite number with a decimal point or comma, or return None."""
    try:
        number = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def first_data_row(rows: Sequence[tuple[int, list[str]]]) -> int | None:
    """Return the index of a log's first row of numbers, below any titles and header."""
    numeric = (2 * sum(to_number(cell) is not None for cell in cells) > len(cells) > 3 for _, cells in rows[:200])
    return next((index for index, is_data in enumerate(numeric) if is_data), None)


def number_at(path: Path, line: int, cells: list[str], column: int) -> float:
    """Read a log's cell. A missing value is NaN."""
    cell = cells[column] if column < len(cells) else ""
    number = to_number(cell)
    if number is None and cell.lower() not in _MISSING_VALUES:
        raise InputError(f"{path}, line {line}: '{cell[:40]}' in column {column + 1} is not a number.")
    return math.nan if number is None else number
