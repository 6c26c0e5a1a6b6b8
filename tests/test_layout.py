from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDERS = "benchmarks", "blender_scenes", "data_recipes", "export", "gateseg", "scripts", "tests"
MOST_FILES = 16


def folders_of_python_files(top):
    return Counter(path.parent.relative_to(ROOT) for path in (ROOT / top).rglob("*.py"))


def test_no_folder_has_over_16_python_files():
    counts = sum(map(folders_of_python_files, FOLDERS), Counter())
    assert counts[Path("gateseg")] and {folder: n for folder, n in counts.items() if n > MOST_FILES} == {}


def test_each_folder_of_tests_is_named_after_a_package():
    folders = {folder.relative_to("tests") for folder in folders_of_python_files("tests")} - {Path("helpers")}
    assert folders <= {folder.relative_to("gateseg") for folder in folders_of_python_files("gateseg")}
