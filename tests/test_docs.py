"""The manual's commands exist, and its links lead somewhere."""

import ast
import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

from gateseg.cli.main import app
from gateseg.tasks import TASKS

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def command_lines(text):
    """Yield the words of each line in a shell block, and of each span of code in the prose."""
    blocks = [code.replace("\\\n", " ") for language, code in BLOCK.findall(text) if language in ("sh", "bash")]
    spans = [span.replace("\n", " ") for span in re.findall(r"`([^`]+)`", BLOCK.sub("", text))]
    for line in [*"".join(blocks).splitlines(), *spans]:
        line = re.sub(r"^(srun )?python train\.py", "gateseg train", line)
        if line.startswith(("gateseg ", "python ", "pytest ", "make ")):
            yield shlex.split(re.sub(r"\[(--[^]]*)]", r"\1", line), comments=True)


def unknown(words, train_options=frozenset()):
    """Return the words of a command line that name no command, option, file or make target."""
    program, *rest = words
    if program == "make":
        return [word for word in rest[:1] if f"\n{word}:" not in (ROOT / "Makefile").read_text()]
    if program != "gateseg":
        files = [word for word in rest if re.match(r"tests/|\w+/.*\.py$", word)]
        if (missing := [name for name in files if not (ROOT / name).exists()]) or program == "pytest" or not files:
            return missing
        script = (ROOT / files[0]).read_text("utf-8")
        return [word for word in rest if word.startswith("--") and f'"{word.partition("=")[0]}"' not in script]
    command = get_command(app)
    while rest and not rest[0].startswith("-") and hasattr(command, "commands"):
        if (name := rest.pop(0)) not in command.commands:
            return [name]
        command = command.commands[name]
    options = {"--help", *(name for option in command.params for name in (*option.opts, *option.secondary_opts))}
    options |= train_options if command.context_settings.get("ignore_unknown_options") else set()
    return [word for word in rest if word.startswith("--") and word.partition("=")[0] not in options]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Yield the file and the anchor of each relative link."""
    for target in re.findall(r"]\(([^):\s]+)\)", BLOCK.sub("", page.read_text("utf-8"))):
        name, _, anchor = target.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


def test_every_command_line_names_real_commands_and_options(cli):
    train_options = set(re.findall(r"--[\w.-]+", cli("train", "--help-all").out))
    lines = [(page.name, words) for page in PAGES for words in command_lines(page.read_text("utf-8"))]
    if "hallway" not in TASKS:  # the package can be deleted, and its commands go with it
        lines = [(name, words) for name, words in lines if words[:2] != ["gateseg", "hallway"]]
    assert len(lines) > 100
    assert [(name, words, wrong) for name, words in lines if (wrong := unknown(words, train_options))] == []


def test_wrong_command_lines_are_noticed():
    text = "```sh\ngateseg data infos x\ngateseg predict x \\\n  --outs y  # --note\n```\n`make tests`, `python a/b.py`"
    found = [unknown(words) for words in command_lines(f"{text} `python benchmarks/race.py --laps 1`")]
    assert found == [["infos"], ["--outs"], ["tests"], ["a/b.py"], ["--laps"]]


@each_page
def test_links_resolve_and_python_parses(page):
    broken = [(to, anchor) for to, anchor in links(page) if not to.exists() or (anchor and anchor not in anchors(to))]
    assert broken == []
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            ast.parse(code)


def test_the_readme_links_to_every_page():
    assert set(ROOT.glob("docs/*.md")) <= {to for to, _ in links(ROOT / "README.md")}
