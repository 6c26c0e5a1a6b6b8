"""YAML settings files, checked against pydantic models, with errors that name the key."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from gateseg.core.bundled import locate
from gateseg.core.errors import InputError, sentence, suggest
from gateseg.core.files import MAX_DEPTH, read_text, too_deep

MAX_YAML_BYTES = 2 * 2**20
MAX_YAML_VALUES = 1_000_000  # after aliases are expanded
_FOLDER_KEYS = ("backgrounds", "rooms", "inputs", "path", "labels")


class _Loader(yaml.SafeLoader):
    """A safe loader without YAML 1.1's surprises, where 045 is 37, 1:30 is 90, and a folder 2024-05-01 is a date."""

    def fetch_flow_collection_start(self, token: Any) -> None:
        if self.flow_level >= MAX_DEPTH:  # the scanner's time grows with the square of the depth
            raise RecursionError
        super().fetch_flow_collection_start(token)

    def number(self, node: yaml.ScalarNode) -> int | float | str:
        if ":" in node.value:
            return node.value
        if re.fullmatch(r"[-+]?\d+", node.value):
            return int(node.value)
        return self.construct_yaml_int(node) if node.tag.endswith("int") else self.construct_yaml_float(node)


for _tag, _constructor in {
    "int": _Loader.number,
    "float": _Loader.number,
    "timestamp": _Loader.construct_scalar,
    "opencv-matrix": _Loader.construct_yaml_map,
}.items():
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _constructor)


def _check_nodes(root: yaml.Node, path: Path) -> None:
    """Enforce the size and depth limits before any object is built, and refuse duplicate keys."""
    level, count = [root], 0
    for _ in range(MAX_DEPTH + 1):
        parents, level = [node for node in level if isinstance(node, yaml.CollectionNode)], []
        for node in parents:
            if (count := count + len(node.value)) > MAX_YAML_VALUES:
                raise InputError(f"{path}: its aliases expand past the limit of {MAX_YAML_VALUES:,} values.")
            if isinstance(node, yaml.SequenceNode):
                level += node.value
                continue
            seen = set()
            for key, value in node.value:
                if isinstance(key, yaml.ScalarNode):
                    if key.value in seen:
                        raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
                    seen.add(key.value)
                level += key, value
    if parents:
        raise too_deep(path)


def read_yaml(path: Path) -> Any:
    """Read a YAML file, OpenCV's dialect included, without running any code from it."""
    text = read_text(path, MAX_YAML_BYTES).replace("%YAML:", "#YAML:", 1)
    try:
        loader = _Loader(text)
        if (root := loader.get_single_node()) is None:
            return None
        _check_nodes(root, path)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise InputError(f"{path}, line {line}: not valid YAML: {error.problem}.") from None
    except RecursionError:
        raise too_deep(path) from None
    except InputError:
        raise
    except (
        yaml.YAMLError,
        ValueError,
        LookupError,
    ) as error:  # a control character, or a value that does not fit its tag
        raise InputError(f"{path}: not valid YAML: {str(error).splitlines()[0][:100]}.") from None


class Settings(BaseModel):
    """A section of a settings file. Keys may be in any letter case; an unknown one is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, section: Any) -> Any:
        if not isinstance(section, dict):
            return section
        checked = {}
        for key, value in section.items():
            name = str(key).lower().replace("-", "_")
            if name not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'. {suggest(name, cls.model_fields)}")
            if name in checked:
                raise ValueError(f"'{key}' is given twice")
            checked[name] = value
        return checked


S = TypeVar("S", bound=BaseModel)


def validate(model: type[S], tree: Any, origin: str | Path, base: Path = Path()) -> S:
    """Check parsed settings. Paths in them are relative to `base`, and errors name `origin`."""
    try:
        return model.model_validate(tree, context={"base": base})
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(dict.fromkeys(map(str, first["loc"])))
        cause = first["msg"].removeprefix("Value error, ").rstrip(".")
        if first["type"] not in ("value_error", "missing") and not isinstance(first["input"], dict):
            cause += f", not {str(first['input'])[:60]!r}"
        raise InputError(f"{origin}: {where + ': ' if where else ''}{sentence(cause)}") from None


def load_settings(model: type[S], kind: str, name: str | Path, changes: Sequence[str] = ()) -> S:
    """Load a settings file by path or by bundled name. Each change is "dotted.key=YAML value"."""
    path = locate(kind, name)
    tree = read_yaml(path)
    if not isinstance(tree, dict):
        raise InputError(f"{path}: not a {kind} file: it should hold 'key: value' lines.")
    for change in changes:
        _apply(tree, change)
    return validate(model, tree, path, path.resolve().parent)


def _apply(tree: dict[str, Any], change: str) -> None:
    key, equals, text = change.partition("=")
    *sections, last = key.strip().split(".")
    try:
        value = yaml.load(text, _Loader)
        for section in sections:
            tree = tree.setdefault(section, {})
        tree[last] = _resolve_paths(value, last)
    except (yaml.YAMLError, AttributeError, TypeError, ValueError):
        equals = ""
    if not equals:
        raise InputError(f"cannot set '{change}'. Write it as section.key=value, with the value in YAML.")


def _resolve_paths(value: Any, key: str) -> Any:
    """Resolve the paths in a command-line value against the working folder, not against the settings file's."""
    if isinstance(value, dict):
        return {name: _resolve_paths(child, name) for name, child in value.items()}
    if isinstance(value, list):
        return [_resolve_paths(child, key) for child in value]
    # A folder that happens to be called fpv or random must not turn a name into a path.
    is_path = isinstance(value, str) and (Path(value).is_file() or (key in _FOLDER_KEYS and Path(value).is_dir()))
    return str(Path(value).resolve()) if is_path else value


def base_folder(info: ValidationInfo) -> Path:
    """Return the folder that paths in the settings being read are relative to."""
    return (info.context or {}).get("base", Path())


def by_name(kind: str, load: Callable[[Path], Any]) -> BeforeValidator:
    """Return a validator that accepts a path or a bundled name in place of a section, and loads that file."""

    def read(value: Any, info: ValidationInfo) -> Any:
        return load(locate(kind, value, base_folder(info))) if isinstance(value, str | Path) else value

    return BeforeValidator(read)


def _existing(path: Path, info: ValidationInfo) -> Path:
    path = (base_folder(info) / path.expanduser()).resolve()
    if not path.exists():
        raise ValueError(f"{path} does not exist. Paths are relative to the file that names them")
    if re.search("[\ud800-\udfff]", str(path)):  # a manifest could not record it
        raise ValueError(f"{str(path)!a} has a name that is not UTF-8, as old archives have. Rename it")
    return path


def _ordered(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] > span[1]:
        raise ValueError("give the lower end first")
    return span


def repeated(times: int) -> BeforeValidator:
    """Return a validator that expands a single number to a tuple of `times` equal ones."""
    return BeforeValidator(lambda value: (value,) * times if isinstance(value, int | float) else value)


ExistingPath = Annotated[Path, AfterValidator(_existing)]
OneOrMany = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
Lowercase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
Share = Annotated[float, Field(ge=0, le=1)]
Span = Annotated[tuple[NonNegativeFloat, NonNegativeFloat], repeated(2), AfterValidator(_ordered)]
"""A range (low, high) to sample from. One number is a range of zero width."""
