"""The hallway commands among a stranger's files, with and without --overwrite, and stopped by SIGTERM."""

import pytest
from output_checks import check_output_folder, commands_with_out

COMMANDS = {
    "hallway train": "--rounds 1 --minutes 0.01 --set sources.hallways.count=16 --set train.batch_size=2",
    "hallway eval": "--starts 1 --steps 2 --other-starts 0 --workers 1",
}


def test_the_table_has_every_command_with_an_output():
    assert {name for name in commands_with_out() if name.startswith("hallway ")} == set(COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_strangers_files_never_change_and_no_stopped_run_exits_0(cli, tmp_path, name):
    def run(out, *more):
        return cli(*name.split(), *COMMANDS[name].split(), "--out", out, *more)

    check_output_folder(name, run, tmp_path)
