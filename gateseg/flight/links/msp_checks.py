"""Before an MSP flight: that the flight controller is the one in the `diff all`, and that a pilot can cancel."""

import re
import statistics
import struct
import time
from typing import Any, get_args

from gateseg.core.errors import InputError
from gateseg.flight.links.betaflight import SAVE_AGAIN, Config, LimitType, RatesType
from gateseg.flight.links.msp_wire import MspClient
from gateseg.flight.links.sticks import ARM, OVERRIDE, require

VARIANT, VERSION, MODE_RANGES, FEATURES, RX_CONFIG, RX_MAP = 2, 3, 34, 36, 44, 64
RC_TUNING, BOX_IDS, DEADBAND, STATUS, UID, SET_RAW_RC = 111, 119, 125, 150, 160, 200
FEATURE_3D, RX_MSP = 1 << 12, 1 << 14
MAX_ROUND_TRIP_SECONDS, ROUND_TRIPS = 0.015, 15
MIN_CLI_VERSION = 4, 5, 4  # the first version that takes CLI commands between MSP frames
RAISE_SERIAL_RATE = "`set serial_update_rate_hz = 1000`"
_TUNING = (
    "roll_rc_rate roll_expo roll_srate pitch_srate yaw_srate thr_mid thr_expo yaw_expo yaw_rc_rate pitch_rc_rate "
    "pitch_expo throttle_limit_type throttle_limit_percent roll_rate_limit pitch_rate_limit yaw_rate_limit rates_type"
)
_CLI_ONLY = "yaw_control_reversed", "quickrates_rc_expo", "msp_override_channels_mask", "msp_override_failsafe"


def holds_last_command(config: Config) -> bool:
    """Say whether the override keeps its last channels for ever. From 2026.6.0-rc1 it gives way after 0.3 s."""
    return config.version < (2026, 6) or (config.version == (2026, 6, 0) and "alpha" in config.prerelease)


def check_config(config: Config) -> None:
    """Refuse a configuration in which the override would not move just the four sticks, or would hide a lost pilot."""
    require(
        config,
        {
            "version 4.3 or later, for MSP OVERRIDE": config.version >= (4, 3),
            "`set msp_override_channels_mask = 15`": config.msp_override_channels_mask == 15,
            "`set msp_override_failsafe = OFF`": not config.msp_override_failsafe,
        },
    )


def check_controller(client: MspClient, config: Config, modes: bytes, status: bytes, armed: bool) -> None:
    """Refuse a flight controller that differs from the configuration, that the pilot could not cancel, or is slow."""
    name = client.port.name
    try:
        _compare(name, config, _read_identity(client, config))
        _compare(name, config, _read_settings(client) | {"profile": status[10], "rateprofile": status[14]})
    except (struct.error, IndexError):
        raise InputError(f"{name}: its replies are not those of Betaflight {config.release}. {SAVE_AGAIN}") from None
    ranges, features = client.ask(MODE_RANGES), int.from_bytes(client.ask(FEATURES), "little")
    on_switches = {mode for mode, low, high in zip(ranges[::4], ranges[2::4], ranges[3::4]) if low < high}  # noqa: B905
    always = {mode for mode, low, high in zip(ranges[::4], ranges[2::4], ranges[3::4]) if low <= 3 and high >= 45}  # noqa: B905
    needs = {
        "a real receiver: turn feature RX_MSP off": not features & RX_MSP,
        "`feature -3D`": not features & FEATURE_3D,
        "`set msp_override_channels_mask = 15`": OVERRIDE in modes,
        "ARM and MSP OVERRIDE each on a switch, in the Modes tab": {ARM, OVERRIDE} <= on_switches - always,
        "to be disarmed while its settings are read": not armed or config.version < MIN_CLI_VERSION,
    }
    if missing := [need for need, met in needs.items() if not met]:
        raise InputError(f"{name}: Betaflight needs {'; '.join(missing)}.")
    if config.version >= MIN_CLI_VERSION:
        _compare(name, config, _read_cli(client))
    if (seconds := statistics.median(_round_trip(client) for _ in range(ROUND_TRIPS))) > MAX_ROUND_TRIP_SECONDS:
        raise InputError(
            f"{name}: Betaflight takes {1e3 * seconds:.0f} ms to answer, and the limit is "
            f"{1e3 * MAX_ROUND_TRIP_SECONDS:.0f}. Use {RAISE_SERIAL_RATE}, a higher baud rate, and on a USB "
            "adapter a latency timer of 1 ms."
        )


def _compare(name: str, config: Config, found: dict[str, Any]) -> None:
    if differing := [
        f"{key} is {_shown(value)}, not {_shown(getattr(config, key))}"
        for key, value in found.items()
        if value != getattr(config, key)
    ]:
        raise InputError(f"{name}: it differs from {config.source}: {'; '.join(differing)}. {SAVE_AGAIN}")


def _shown(value: Any) -> str:
    return ("OFF", "ON")[value] if isinstance(value, bool) else str(value)


def _read_identity(client: MspClient, config: Config) -> dict[str, Any]:
    if (variant := client.ask(VARIANT)) != b"BTFL":
        raise InputError(
            f"{client.port.name}: its firmware is {variant.decode(errors='replace')}. msp: needs Betaflight."
        )
    major, minor, patch = struct.unpack_from("3B", client.ask(VERSION))
    found: dict[str, Any] = {"version": (major + 2000 * (major >= 25), minor, patch)}
    if config.mcu_id:
        found["mcu_id"] = "".join(f"{word:08x}" for word in struct.unpack("<3I", client.ask(UID)))
    return found


def _read_settings(client: MspClient) -> dict[str, Any]:
    tuning, order = client.ask(RC_TUNING), client.ask(RX_MAP)
    found = dict(zip(_TUNING.split(), struct.unpack_from("<5Bx2B2x6B3HB", tuning), strict=True))
    found["rates_type"] = get_args(RatesType)[found["rates_type"]]
    found["throttle_limit_type"] = get_args(LimitType)[found["throttle_limit_type"]]
    if len(tuning) > 23:
        found["thr_hover"] = tuning[23]
    receiver = struct.unpack_from("<3x2Hx2H10xB", client.ask(RX_CONFIG))
    found |= zip(("mid_rc", "min_check", "rx_min_usec", "rx_max_usec", "fpv_mix_degrees"), receiver, strict=True)
    found["deadband"], found["yaw_deadband"] = struct.unpack_from("2B", client.ask(DEADBAND))
    return found | {"map": "".join(letter for _, letter in sorted(zip(order, "AERT1234", strict=False)))}


def _read_cli(client: MspClient) -> dict[str, Any]:
    """Read what no MSP message carries."""
    text = client.ask_cli(["rxrange", *(f"get {name}" for name in _CLI_ONLY)])
    values = dict(re.findall(r"(\w+) = (ON|OFF|\d+)", text))
    if missing := set(_CLI_ONLY) - set(values):
        raise InputError(f"{client.port.name}: Betaflight's CLI does not give {min(missing)}. Check the cable.")
    ranges = tuple((int(low), int(high)) for low, high in re.findall(r"rxrange \d (\d+) (\d+)", text))
    found = {name: int(values[name]) if values[name].isdecimal() else values[name] == "ON" for name in _CLI_ONLY}
    return found | {"rxrange": ranges}


def _round_trip(client: MspClient) -> float:
    start = time.monotonic()
    client.ask(VARIANT)
    return time.monotonic() - start
