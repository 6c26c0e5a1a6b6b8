"""The parameters and versions of PX4 and ArduPilot Copter that a MAVLink link refuses."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gateseg.flight.links.base import MAX_HOLD_SECONDS

THRUST_AS_THRUST = 8
SAFE_LOSS_ACTIONS = {0, 1, 2, 4, 5}  # Position, Altitude, Manual or Stabilized, Land and Hold, in every version


class ParameterRule(NamedTuple):
    """A condition on one of the autopilot's parameters, and the message if it does not hold."""

    name: str
    holds: Callable[[float], bool]
    otherwise: str
    required: bool = True
    """Whether an autopilot that does not report this parameter is refused."""


class VersionRule(NamedTuple):
    """The oldest major and minor version that follows a kind of setpoint, and what goes wrong before it."""

    firmware: str
    oldest: tuple[int, int]
    otherwise: str


BODY_RATE_COPTER = VersionRule("Copter", (4, 2), "which drops body rates that come without an attitude")
VELOCITY_PX4 = VersionRule("PX4", (1, 13), "and some releases that old tilt a velocity with the drone")

COPTER_THRUST_RULES = [
    ParameterRule(
        "GUID_OPTIONS",
        lambda bits: bool(int(bits) & THRUST_AS_THRUST),
        "so ArduPilot would take thrust for a climb rate. Add 8 to it",
    ),
    ParameterRule(
        "ATC_ANGLE_BOOST", lambda on: not on, "so ArduPilot would raise the thrust as the drone tilts. Set it to 0"
    ),
]


def failsafe_rules(px4: bool) -> list[ParameterRule]:
    """Return the rules on what the autopilot does when setpoints stop."""
    timeout = ParameterRule(
        "COM_OF_LOSS_T" if px4 else "GUID_TIMEOUT",
        lambda seconds: seconds <= MAX_HOLD_SECONDS,
        f"the seconds of flying on if this computer failed. Set it to 0.2, or at most {MAX_HOLD_SECONDS}",
    )
    action = ParameterRule(
        "COM_OBL_RC_ACT",
        lambda action: action in SAFE_LOSS_ACTIONS,
        "which is unsafe indoors when setpoints stop: Return (3) climbs, Terminate (6) and Disarm or Lockdown (7) stop "
        "the motors, and Disabled (-1) does nothing. Set it to 0 (Position), 1 (Altitude), 4 (Land) or 5 (Hold)",
        required=False,
    )
    return [timeout, action] if px4 else [timeout]


def copter_body_rate_rules(max_rates: Sequence[float], values: Mapping[str, float]) -> list[ParameterRule]:
    """Return the rules for body rates up to `max_rates` in rad/s, which look up the feedforward in `values`."""
    # The limits clip only the attitude error's correction, which is the whole rate if the feedforward is off.
    # Roll and pitch share an elliptical limit, which must hold both at once.
    rules = [ParameterRule("ATC_RATE_FF_ENAB", lambda _: True, "", required=False)]
    for axis, rate in zip("RPY", np.multiply(max_rates, (math.sqrt(2), math.sqrt(2), 1)), strict=True):
        rules.append(
            _rate_rule(
                f"ATC_RATE_{axis}_MAX",
                math.degrees(rate),
                "the policy's body rates",
                "or set ATC_RATE_FF_ENAB to 1",
                lambda limit: limit == 0 or values.get("ATC_RATE_FF_ENAB") != 0,
            )
        )
    return rules


def yaw_rate_rules(px4: bool, max_rate: float) -> list[ParameterRule]:
    """Return the rules for velocity setpoints with a yaw rate up to `max_rate`, in rad/s."""
    degrees, words = math.degrees(max_rate), ("the yaw rate", "or lower --max-yaw-rate")
    if px4:
        return [_rate_rule("MC_YAWRATE_MAX", degrees, *words)]
    return [
        _rate_rule("ATC_RATE_Y_MAX", degrees, *words, lambda limit: limit == 0),
        _rate_rule("ATC_SLEW_YAW", 100 * degrees, *words),  # in centidegrees a second
        _rate_rule("ATC_RATE_WPY_MAX", degrees, *words),  # its successor, from Copter 4.7
    ]


def _rate_rule(
    name: str, needed: float, what: str, alternative: str, disabled: Callable[[float], bool] = lambda _: False
) -> ParameterRule:
    needed = round(needed, 3) * (1 - 1e-6)  # an equal limit passes, although it comes as a float32
    return ParameterRule(
        name,
        lambda limit: disabled(limit) or not limit < needed,
        f"which would clip {what}. Set it to at least {np.ceil(needed):g}, {alternative}",
        required=False,
    )
