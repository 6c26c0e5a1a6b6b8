"""What every command that writes to a folder must do, for the tables of commands in each task's tests."""

import signal
from contextlib import contextmanager
from pathlib import Path

from typer.main import get_command

from gateseg.cli.main import app
from gateseg.core.files import write_hooks

BYSTANDERS = [
    "notes.txt",
    "table.arrow",
    "other-00000.arrow",
    ".partial-draft",
    "dataset/notes.txt",
    "labels/mine.txt",
    "range/mine.png",
    "round-0/notes.txt",
    "round-7-notes/plan.txt",
    "tensorboard/events.out.tfevents.1.mine",
]


def plant(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f'{{"mine": "{name}"}}')


def intact(folder, names):
    return all((folder / name).read_text() == f'{{"mine": "{name}"}}' for name in names)


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("[!.]*") if path.is_file()}


@contextmanager
def at_write(number, action):
    """Act just before the file with this number takes its place."""
    written = []

    def hook(path, _):
        written.append(path)
        if len(written) == number:
            action()

    write_hooks.append(hook)
    try:
        yield
    finally:
        write_hooks.remove(hook)


def terminate():
    signal.raise_signal(signal.SIGTERM)


def commands_with_out(command=None, path=()):
    """Yield the name of each command that has `--out`."""
    command = command or get_command(app)
    for name, child in getattr(command, "commands", {}).items():
        yield from commands_with_out(child, [*path, name])
    if any(parameter.name == "out" for parameter in command.params):
        yield " ".join(path)


def check_output_folder(name, run, tmp_path):
    """Check that the command `run(out, *options)` changes no file but its own, and exits 143 when it is stopped."""
    plant(out := tmp_path / "out", BYSTANDERS)
    with at_write(1, terminate):
        stopped = run(out)
    assert stopped.code == 143 and "same command again" in stopped.err
    assert (again := run(out)).code == 0, again.err
    results = files_in(out) - set(BYSTANDERS)
    with at_write(1, terminate):
        assert run(out, "--overwrite").code == 143
    assert (again := run(out, "--overwrite")).code == 0, again.err
    assert results and intact(out, BYSTANDERS)

    # Now a stranger's file has a result's name, or lies in a folder of results.
    results = {file for file in results if not {"tensorboard", "round-1"} & set(file.split("/"))}
    folders = {
        f"{file.split('/')[0]}/mine.png" for file in results if "/" in file and not name.endswith(("build", "train"))
    }
    firsts = {(Path(file).parent, Path(file).suffix): file for file in sorted(results)}
    for number, theirs in enumerate([*firsts.values(), *folders]):
        plant(other := tmp_path / str(number), [theirs])
        for more in [], ["--overwrite"]:
            refused = run(other, *more)
            assert refused.code == 2 and Path(theirs).name in refused.err, (theirs, refused.err)
            assert intact(other, [theirs])
