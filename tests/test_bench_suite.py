import json
import shlex
from importlib import import_module
from pathlib import Path

import pytest
from typer.main import get_command

from gateseg.cli.main import app


@pytest.fixture
def suite(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    return import_module("benchmarks.suite.__main__")


def test_every_command_has_a_row_that_gives_it_only_options_that_it_takes(suite):
    timed = set()
    for row in suite.ROWS:
        program, *words = shlex.split(row.command)
        if program == "gateseg":
            command, name = get_command(app), ()
            while hasattr(command, "commands"):
                name += (words.pop(0),)
                command = command.commands[name[-1]]
            known = {option for parameter in command.params for option in parameter.opts}
            assert name == ("train",) or {word for word in words if word.startswith("--")} <= known, row.name
            timed |= set() if row.slow else {name}
    names = set(import_module("benchmarks.suite.calls").command_names())
    assert timed == names - {name[:-1] for name in names}


def test_growth_is_one_for_a_linear_cost_whatever_the_start_up(suite):
    def runs(cost):
        return ({"size": size, "cpu_s": cost(size)} for size in (1, 4, 10))

    assert suite.growth(*runs(lambda size: 50 + size)) == 1
    assert suite.growth(*runs(lambda size: 50 + size**2)) == 2.8


def test_a_run_gives_json_and_the_pages_table_and_outlasts_a_failed_row(suite, monkeypatch, tmp_path):
    page, figures = tmp_path / "page.md", tmp_path / "figures.json"
    page.write_text(suite.PAGE.read_text() + "\nThe end.\n")
    rows = [suite.Row("bad", "gateseg predict"), suite.Row("lens", "call camera {size}", 1, 200_000, "pixels")]
    monkeypatch.setattr(suite, "ROWS", rows)
    monkeypatch.setattr(suite, "PAGE", page)
    monkeypatch.setattr("sys.argv", ["suite", "--json", str(figures), "--update-docs"])
    with pytest.raises(SystemExit, match="These rows failed: bad"):
        suite.main()
    (row,) = json.loads(figures.read_text())["rows"]
    assert (row["small"]["size"], row["large"]["size"]) == (1, 2_000_000)
    assert row["large"]["peak_mb"] > 80  # the pixels and their rays
    text = page.read_text()
    assert text.count("| Row | Usual size |") == 1 and "|---|\n| `lens` | 200,000 pixels | 1 |" in text
    assert text.endswith("\nThe end.\n")
