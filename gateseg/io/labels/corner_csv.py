"""Corner tables: a row for each gate, with an image's name and the x and y of the opening's four corners.

A table of boxes has two corners in a row, the top left and the bottom right.
"""

import re
from pathlib import Path, PureWindowsPath

import numpy as np

from gateseg.core.errors import InputError
from gateseg.io.images import IMAGE_SUFFIXES
from gateseg.io.tables import read_rows, refuse_thousands, to_number

_ROWS = {
    4: "Each row is an image's name and 8 numbers: name,x1,y1,...,x4,y4.",
    2: "Each row is an image's name and 4 numbers: name,left,top,right,bottom.",
}


def _columns(header: list[str], points: int) -> list[int] | None:
    """Return the columns of the name and of each corner's x and y, if a header tells them."""
    names = [re.sub(r"[\[(].*|[\W_]?(px|pixels?)$", "", cell.casefold()).strip() for cell in header]
    pairs = [
        (number, names.index(partner))
        for number, name in enumerate(names)
        for x in re.finditer("x", name)
        if (partner := f"{name[: x.start()]}y{name[x.end() :]}") in names and names.count(name) == 1
    ]
    corners = [number for pair in pairs for number in pair]
    others = [number for number in range(len(names)) if number not in corners]
    if len(pairs) != points or not others:
        return None
    hints = "file|path", "name", "image|img|picture", "frame", "."
    named = (number for hint in hints for number in others if re.search(hint, names[number]))
    return [next(named, others[0]), *corners]


def read_corner_csv(path: Path, points: int = 4) -> dict[str, list[np.ndarray]]:
    """Return the gates, each (points, 2), by image name. A name alone is an image with no gate."""
    gates: dict[str, list[np.ndarray]] = {}
    header, columns = None, None
    rows, form = read_rows(path), _ROWS[points]
    if (
        rows
        and points == 4
        and {"xmin", "ymax"} <= {re.sub(r"[\W_]", "", cell.casefold()) for cell in rows[0][1]}
        and len(rows[0][1]) < 9
    ):
        raise InputError(
            f"{path}: a table of boxes, which do not give a gate's edges. {form} To score on boxes, name it boxes.csv."
        )
    refuse_thousands(path, rows, digits=1)
    for line, row in rows:
        name, *cells = [row[column] if column < len(row) else "" for column in columns] if columns else row
        numbers = [to_number(cell) for cell in cells] if any(cells) else []
        if PureWindowsPath(name).suffix.lower() not in IMAGE_SUFFIXES or name.startswith("# "):
            is_words = sum(to_number(cell) is not None for cell in row) < 4
            if is_words and not gates and len(row) > 2 * points:
                header, columns = row, _columns(row, points)
                if points == 2 and not columns and {"w", "width"} & {cell.casefold() for cell in row}:
                    raise InputError(f"{path}, line {line}: it gives the boxes' sizes. {form}")
            if row[0].startswith("#") or row == header or (is_words and not gates):
                continue  # a title, a header or a comment
        if not name or len(numbers) not in (0, 2 * points) or None in numbers:
            cause = f"'{cells[numbers.index(None)][:40]}' is not a number" if None in numbers else None
            cause = cause or (f"it has {len(numbers)} numbers" if name else "it has no name")
            raise InputError(f"{path}, line {line}: {cause}. {form}")
        if points == 2 and numbers and (np.diff(np.reshape(np.array(numbers), (2, 2)), axis=0) <= 0).any():
            raise InputError(f"{path}, line {line}: the box ends before it starts. {form}")
        gates.setdefault(PureWindowsPath(name).as_posix(), []).extend(
            [np.array(numbers).reshape(points, 2)] if numbers else []
        )
    if rows and not gates and not header:
        raise InputError(f"{path}: not a corner table. {form}")
    return gates
