"""Betaflight's settings, from a `diff all` or a blackbox log's header, as the simulator's `Tune`."""

from collections.abc import Mapping
from typing import Any

from gateseg.core.config import validate
from gateseg.core.errors import InputError
from gateseg.flight.links.betaflight import AXES
from gateseg.racing.sim.airframe import Tune

Version = tuple[int, ...]
RECEIVER_HZ = (
    150  # assumed, since automatic RC smoothing follows the receiver's packet rate and a diff does not give it
)
LEAST_CUTOFF, NO_SMOOTHING = 15, 250  # Hz. With smoothing off, a packet's interval still spreads the feedforward
RELAX_MODES = "OFF", "RP", "RPY", "RP_INC", "RPY_INC"  # in the order of their numbers in a log
# Each version's P, I, D, F and d_min for each axis. From 4.6, which became 2025.12, D itself is the least.
_STOCK = {
    (4, 6): ((45, 80, 30, 120, 0), (47, 84, 34, 125, 0), (45, 80, 0, 120, 0)),
    (4, 3): ((45, 80, 40, 120, 30), (47, 84, 46, 125, 34), (45, 80, 0, 120, 0)),
    (4, 2): ((42, 85, 35, 90, 23), (46, 90, 38, 95, 25), (45, 90, 0, 90, 0)),
}
_TERMS = "p", "i", "d", "f", "d_min"
_SAME_NAMES = "iterm_limit", "pidsum_limit", "pidsum_limit_yaw", "throttle_boost", "thrust_linear"


def _number(settings: Mapping[str, str], name: str, default: float, source: str) -> float:
    try:
        return float(int(settings.get(name, default)))
    except ValueError:
        raise InputError(
            f"{source}: {name} is '{settings[name][:30]}', and Betaflight has a whole number there."
        ) from None


def tune_of(settings: Mapping[str, str], version: Version, source: str) -> Tune:
    """Return the tune that these CLI settings give, with that version's defaults for the rest."""

    def number(name: str, default: float) -> float:
        return _number(settings, name, default, source)

    def cutoff(channel: str, factor: str) -> float:
        if settings.get("rc_smoothing", "ON").upper() in ("OFF", "0"):
            return NO_SMOOTHING
        automatic = RECEIVER_HZ * 1.5 / (1 + max(number(factor, 30), 0) / 10)
        return max(number(f"rc_smoothing_{channel}_cutoff", 0) or round(automatic), LEAST_CUTOFF)

    fields: dict[str, Any] = {name: number(name, Tune.model_fields[name].default) for name in _SAME_NAMES}
    for axis, stock in zip(AXES, next(gains for since, gains in _STOCK.items() if version >= since), strict=True):
        p, i, d, f, least = (number(f"{term}_{axis}", value) for term, value in zip(_TERMS, stock, strict=True))
        fields[axis] = p, i, min(least or d, d), f
    if (relax := settings.get("iterm_relax", "RP").upper()) not in RELAX_MODES:
        raise InputError(f"{source}: iterm_relax is '{relax[:30]}', which is none of {', '.join(RELAX_MODES)}.")
    fields["iterm_relax_hz"] = [number("iterm_relax_cutoff", 15) * (letter in relax) for letter in "RPY"]
    fields["smoothing_hz"] = cutoff("setpoint", "rc_smoothing_auto_factor")
    fields["throttle_smoothing_hz"] = cutoff("throttle", "rc_smoothing_auto_factor_throttle")
    return validate(Tune, fields, source)


def idle_of(settings: Mapping[str, str], source: str) -> float:
    """Return the motors' idle, as a share of full output. 2025.12 renamed the setting."""
    return _number(settings, "motor_idle", _number(settings, "dshot_idle_value", 550, source), source) / 10_000


def header_settings(header: Mapping[str, str]) -> dict[str, str]:
    """Return a log's header under the CLI's names. Some of its lines hold several settings."""
    lists = {f"{axis}PID": [f"{term}_{axis}" for term in "pid"] for axis in AXES}
    lists |= {line: [f"f_{axis}" for axis in AXES] for line in ("feedforward_weight", "ff_weight")}
    lists["d_min"] = [f"d_min_{axis}" for axis in AXES]
    settings = dict(header)
    for line, names in lists.items():
        if line in header:
            settings.update(zip(names, header[line].split(","), strict=False))
    # The cutoffs in force end with the setpoints' and the throttle's, in every version that has this line.
    active = header.get("rc_smoothing_active_cutoffs_ff_sp_thr", "").split(",")
    if len(active) > 1:
        settings["rc_smoothing_setpoint_cutoff"], settings["rc_smoothing_throttle_cutoff"] = active[-2:]
    if "iterm_relax" in header:
        settings["iterm_relax"] = dict(zip("01234", RELAX_MODES, strict=True)).get(header["iterm_relax"], "?")
    return settings
