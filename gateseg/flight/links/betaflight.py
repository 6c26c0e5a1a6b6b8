"""A Betaflight configuration, from the text that its CLI prints for `diff all` or `dump all`."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from gateseg.core.config import validate
from gateseg.core.errors import InputError
from gateseg.core.files import read_text

MAX_BYTES = 2 * 2**20  # a `dump all` is about 40 kB
MIN_VERSION = 4, 2
AXES = "roll", "pitch", "yaw"
SAVE_AGAIN = "Type `diff all` in Betaflight's CLI, and save all that it prints."

RatesType = Literal["BETAFLIGHT", "RACEFLIGHT", "KISS", "ACTUAL", "QUICK"]  # both in the order of their MSP numbers
LimitType = Literal["OFF", "SCALE", "CLIP"]
Percent = Annotated[int, Field(ge=0, le=100)]
Pulse = Annotated[int, Field(ge=750, le=2250)]
RcRate = Annotated[int, Field(ge=1, le=255)]
SuperRate = Annotated[int, Field(ge=0, le=255)]
RateLimit = Annotated[int, Field(ge=200, le=1998)]

_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08]")
_HEADER = re.compile(r"(?:# ?)+(\w+) ?/ ?\S+ (?:\(\w*\) )?(\d{1,4})\.(\d{1,3})\.(\d{1,3})(\S*)")
_SET = re.compile(r"set (\w+) ?= ?(.*)", re.IGNORECASE)
_MIN_ARGUMENTS = {"profile": 1, "rateprofile": 1, "battery_profile": 1, "rxrange": 3, "aux": 5, "adjrange": 6}


class ModeRange(NamedTuple):
    """An `aux` line: a mode is on while a channel is from `low` up to `high`, or while another mode is."""

    mode: int
    low: int
    high: int
    linked: bool


class RateProfile(BaseModel):
    """The settings of a `rateprofile` section."""

    model_config = ConfigDict(frozen=True)

    rates_type: RatesType = "ACTUAL"
    quickrates_rc_expo: bool = False
    roll_rc_rate: RcRate = 7
    pitch_rc_rate: RcRate = 7
    yaw_rc_rate: RcRate = 7
    roll_srate: SuperRate = 67
    pitch_srate: SuperRate = 67
    yaw_srate: SuperRate = 67
    roll_expo: Percent = 0
    pitch_expo: Percent = 0
    yaw_expo: Percent = 0
    roll_rate_limit: RateLimit = 1998
    pitch_rate_limit: RateLimit = 1998
    yaw_rate_limit: RateLimit = 1998
    thr_mid: Percent = 50
    thr_expo: Percent = 0
    thr_hover: Percent = 50
    throttle_limit_type: LimitType = "OFF"
    throttle_limit_percent: Annotated[int, Field(ge=25, le=100)] = 100


class Config(RateProfile):
    """The settings in force, under their CLI names. A diff leaves out those at their defaults, which are given here."""

    source: str
    version: tuple[int, int, int]
    prerelease: str = ""
    mcu_id: str = ""
    profile: int = 0
    rateprofile: int = 0
    features: frozenset[str] = frozenset()
    """Those that the text turns on."""
    map: Annotated[str, Field(pattern="^[AETR1-4]{8}$")] = "AETR1234"
    rxrange: tuple[tuple[Pulse, Pulse], ...] = ((1000, 2000),) * 4
    """For roll, pitch, yaw and throttle: the pulses that count as 1000 and 2000."""
    modes: tuple[ModeRange, ...] = ()
    adjustments: frozenset[int] = frozenset()
    """The functions of the `adjrange` lines in use."""
    settings: dict[str, str] = Field(default_factory=dict, exclude=True)
    """Every `set` of the master section and of the selected profiles, as text."""

    rpm_limit: bool = False
    mid_rc: Annotated[int, Field(ge=1200, le=1700)] = 1500
    min_check: Annotated[int, Field(ge=750, lt=1990)] = 1050
    rx_min_usec: Pulse = 885
    rx_max_usec: Pulse = 2115
    deadband: Percent = 0
    yaw_deadband: Percent = 0
    yaw_control_reversed: bool = False
    fpv_mix_degrees: int = 0
    msp_override_channels_mask: int = 0
    msp_override_failsafe: bool = False
    serial_update_rate_hz: int = 100

    @property
    def release(self) -> str:
        """The version, as Betaflight writes it."""
        return ".".join(str(part) for part in self.version) + self.prerelease


def read_config(path: Path) -> Config:
    """Read a file that holds a `diff all`, a `dump all`, or a terminal's record of one."""
    return parse_config(read_text(path, MAX_BYTES), str(path))


def parse_config(text: str, source: str) -> Config:
    """Parse the last configuration in the text. Errors name `source`."""
    lines = [" ".join(line.split()) for line in _ESCAPES.sub("", text).splitlines()]
    header, lines = _last_listing(lines, source)
    version = int(header[2]), int(header[3]), int(header[4])
    if header[1] != "Betaflight" or version < MIN_VERSION:
        raise InputError(
            f"{source}: this is from {header[1]} {header[2]}.{header[3]}, whose sticks mean something else. "
            f"Betaflight {MIN_VERSION[0]}.{MIN_VERSION[1]} or later is needed."
        )
    fields = _replay(lines, source)
    fields.update(source=source, version=version, prerelease=header[5])
    defaults: dict[str, Any] = {}
    if version < (4, 3):
        defaults = {f"{axis}_{name}": value for axis in AXES for name, value in (("rc_rate", 100), ("srate", 70))}
        defaults["rates_type"] = "BETAFLIGHT"
    config = validate(
        Config, defaults | {key: value.upper() for key, value in fields["settings"].items()} | fields, source
    )
    if len(set(config.map)) < len(config.map) or any(low == high for low, high in config.rxrange):
        raise InputError(f"{source}: its `map` repeats a channel, or an `rxrange` is empty. {SAVE_AGAIN}")
    return config


def _last_listing(lines: list[str], source: str) -> tuple[re.Match[str], list[str]]:
    """Return the last listing's version line and what follows. The command `version` prints that line too."""
    rateprofile = max(
        (index for index, line in enumerate(lines) if line.startswith("rateprofile ")), default=len(lines)
    )
    batch = max((index for index, line in enumerate(lines) if line == "batch start"), default=0)
    for index in reversed(range(max(rateprofile, batch))):
        if header := _HEADER.match(lines[index]):
            return header, lines[index + 1 :]
    raise InputError(f"{source}: it has no '# Betaflight / ...' line, whose version decides the defaults. {SAVE_AGAIN}")


def _replay(lines: list[str], source: str) -> dict[str, Any]:
    """Apply the CLI commands as the firmware would, and return the resulting fields of `Config`."""
    fields: dict[str, Any] = {}
    sections: dict[tuple[str, int], dict[str, str]] = defaultdict(dict)
    tables: dict[str, dict[int, list[int]]] = defaultdict(dict)
    features, section, whole = set(), ("master", 0), False
    for line in lines:
        command, *words = line.lower().split() or [""]
        if setting := _SET.fullmatch(line):
            name = setting[1].lower()
            owner = ("master", 0) if name in Config.model_fields else section  # wherever the line has been put
            if name in RateProfile.model_fields:
                owner = "rateprofile", fields.get("rateprofile", 0)
            sections[owner][name] = setting[2]
        elif command in _MIN_ARGUMENTS:
            if len(words) < _MIN_ARGUMENTS[command] or not all(re.fullmatch(r"-?\d{1,9}", word) for word in words):
                raise InputError(f"{source}: '{line[:60]}' is not as Betaflight prints it. {SAVE_AGAIN}")
            index, *values = (int(word) for word in words)
            tables[command][index] = values
            if command.endswith("profile"):
                section, fields[command] = (command, index), index
        elif command == "feature" and words:
            features.discard(words[0].removeprefix("-").upper())
            features.update([] if words[0].startswith("-") else [words[0].upper()])
        elif command == "map" and words:
            fields["map"] = words[0].upper()
        elif command == "mcu_id" and words:
            fields["mcu_id"] = words[0]
        elif command == "set" or words[:2] == ["set", "to"]:
            raise InputError(f"{source}: at '{line[:60]}', a setting is cut short or was changed later. {SAVE_AGAIN}")
        whole |= line in ("save", "batch end", "# save configuration")
    if not whole or "rateprofile" not in fields:
        raise InputError(f"{source}: it ends before the selected rate profile and `save`. {SAVE_AGAIN}")
    selected = [("master", 0), *((kind, fields.get(kind, 0)) for kind in _MIN_ARGUMENTS if kind.endswith("profile"))]
    modes = [ModeRange(row[0], row[2], row[3], any(row[5:6])) for row in tables["aux"].values()]
    return fields | {
        "settings": {name: value for key in selected for name, value in sections[key].items()},
        "features": features,
        "rxrange": [tables["rxrange"].get(index, (1000, 2000)) for index in range(4)],
        "modes": [mode for mode in modes if mode.low < mode.high or mode.linked],
        "adjustments": {row[4] for row in tables["adjrange"].values() if row[2] < row[3]},
    }
