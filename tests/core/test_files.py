import errno
import pickle

import pytest

from gateseg.core.config import read_yaml
from gateseg.core.errors import InputError
from gateseg.core.extras import require
from gateseg.core.files import atomic, read_json, write_text


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "result"
    path.write_text("old")
    with pytest.raises(OSError, match="disk full"), atomic(path) as partial:
        partial.write_text("half")
        raise OSError("disk full")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_full_disk_names_the_file_even_from_a_worker(tmp_path):
    with pytest.raises(OSError) as caught, atomic(tmp_path / "log"), atomic(tmp_path / "model.onnx"):
        raise OSError(errno.ENOSPC, "No space left on device")
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.errno == errno.ENOSPC and str(error).startswith(f"{tmp_path / 'model.onnx'}: the disk is full")


def test_what_a_killed_run_left_of_a_file_goes_when_it_is_written_again(tmp_path):
    for name in ".partial-7-a.ckpt", ".partial-7-other-a.ckpt":
        (tmp_path / name).touch()
    write_text(tmp_path / "a.ckpt", "whole")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".partial-7-other-a.ckpt", "a.ckpt"]


def test_a_report_may_name_a_file_from_a_system_that_is_not_utf8(tmp_path):
    write_text(tmp_path / "report.html", "caf\udce9.jpg")
    assert (tmp_path / "report.html").read_text() == r"caf\udce9.jpg"


ALIASES = "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(12))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: 1\na: 2\n", "line 2.*given twice"),
        ("a: !!python/name:os.getcwd\n", "not valid YAML"),
        ("[" * 5000, "nested too deeply"),
        ("a: &a [*a]", "nested too deeply"),
        (ALIASES, "aliases expand"),
        (ALIASES.replace("[1]", "{b: 1}").replace(" [*", " {<<: [*").replace(", ]", "]}"), "aliases expand"),
        (ALIASES + "? *a12\n: 1", "aliases expand"),
        ("[" * 101 + "]" * 101, "limit is 100 levels"),
        ("a: !!float x", "not valid YAML"),
        ("#" * 3 * 2**20, "larger than the limit"),
    ],
    ids=["repeated key", "code", "nesting", "cycle", "aliases", "merges", "key", "depth", "tag", "size"],
)
def test_bad_yaml_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_yaml(tmp_path / "a.yaml")


def test_yaml_scalars_mean_what_people_mean(tmp_path):
    (tmp_path / "a.yaml").write_text("[045, -030, 1_000, 0x10, 1.5e+3, 1:30, 2024-05-01, {<<: {a: 1, b: 2}, a: 3}]")
    assert read_yaml(tmp_path / "a.yaml") == [45, -30, 1000, 16, 1500, "1:30", "2024-05-01", {"a": 3, "b": 2}]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a.jpg": [], "a.jpg": []}', "'a.jpg' is given twice"),
        ("[" * 101 + "]" * 101, "limit is 100 levels"),
        ("[" * 10**6, "limit is 100 levels"),
        ("1" * 5000, "not valid JSON"),
        ("\n", "it is empty"),
    ],
    ids=["repeated key", "depth", "nesting", "digits", "empty"],
)
def test_bad_json_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(InputError, match=f"a.json: .*{cause}"):
        read_json(tmp_path / "a.json")


def test_the_deepest_nesting_that_is_allowed_is_read(tmp_path):
    (path := tmp_path / "a").write_text("[" * 100 + "1" + "]" * 100)
    assert repr(read_json(path)) == repr(read_yaml(path)) == path.read_text()


def test_a_missing_extra_gives_its_install_command():
    with pytest.raises(InputError, match=r"pip install '\.\[bags\]'"):
        require("a_module_that_is_not_there", "bags")
