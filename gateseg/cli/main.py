"""The `gateseg` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import errno
import logging
import sys
import threading
from pkgutil import resolve_name
from typing import Annotated

import typer

from gateseg.cli import calibrate, data, deploy, detector, drone, exchange, fly, policy, survey
from gateseg.cli.options import commands
from gateseg.core.errors import InputError
from gateseg.core.extras import not_installed
from gateseg.core.signals import exiting_on_signals
from gateseg.tasks import all_tasks

app = commands("From a photo of a racing gate to a trained, exported and timed gate detector.")
app.add_typer(detector.app)
app.add_typer(deploy.app)
app.add_typer(calibrate.app)
app.add_typer(survey.app)
app.add_typer(fly.app)
data.app.add_typer(exchange.app)
app.add_typer(data.app, name="data")
app.add_typer(drone.app, name="drone")
app.add_typer(policy.app, name="policy")
for task in all_tasks():
    for name, group in task.commands.items():
        app.add_typer(resolve_name(group), name=name)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("gateseg"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


class _StderrHandler(logging.Handler):
    """Prints to the current `sys.stderr`, which a progress bar replaces so that lines appear above it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


def _thread_failed(fault: threading.ExceptHookArgs) -> None:
    """Report a thread's exception, except a full disk: TensorBoard's writer raises that in the main thread too."""
    if getattr(fault.exc_value, "errno", None) != errno.ENOSPC:
        threading.__excepthook__(fault)


def main(args: list[str] | None = None) -> None:
    """Run a command. Bad input, and I/O errors, exit 2 with one message."""
    log = logging.getLogger("gateseg")
    log.handlers, log.propagate = [_StderrHandler()], False
    log.setLevel(logging.INFO)
    threading.excepthook = _thread_failed
    with exiting_on_signals("--overwrite" in (sys.argv if args is None else args)):
        _run(args)


def _run(args: list[str] | None) -> None:
    try:
        app(args, prog_name="gateseg")
    except (InputError, OSError) as error:
        print(f"gateseg: {error}", file=sys.stderr)
        sys.exit(2)
    except ModuleNotFoundError as error:
        print(f"gateseg: {not_installed(error)}", file=sys.stderr)
        sys.exit(2)
