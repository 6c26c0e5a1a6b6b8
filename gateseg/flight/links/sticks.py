"""Betaflight's path from the receiver's channels to its rate setpoints and its throttle, inverted."""

import math

import numpy as np

from gateseg.core.errors import InputError
from gateseg.flight.links.betaflight import AXES, Config

MIN_PULSE_US, MAX_PULSE_US = 988, 2012  # the range that every link can carry
# Under `min_check` the motors may stop, and full yaw is the gesture that arms.
ABOVE_MIN_CHECK = 10
ARM, FPV_ANGLE_MIX, OVERRIDE = 0, 30, 50  # modes, by their permanent ids
NOT_ACRO = {
    1: "ANGLE",
    2: "HORIZON",
    3: "ALTHOLD",
    5: "MAG",
    6: "HEADFREE",
    11: "POS HOLD",
    27: "FAILSAFE",
    FPV_ANGLE_MIX: "FPV ANGLE MIX",
    35: "FLIP OVER AFTER CRASH",
    46: "GPS RESCUE",
    47: "ACRO TRAINER",
    55: "CHIRP",
    56: "AUTOPILOT",
}
RATE_ADJUSTMENTS = {1, 2, 3, 4, 5, 13, 14, 21}
RATE_PROFILE_ADJUSTMENT = 12
_LETTERS = "AERT"  # the firmware's own order: roll, pitch, yaw and throttle
_DEFLECTIONS = np.linspace(0, 1, 1001)


def rate_curve(config: Config, axis: str, x: np.ndarray) -> np.ndarray:
    """Return an axis's setpoint in deg/s, for deflections from 0 to 1."""
    rc_rate, srate, expo, limit = (
        getattr(config, f"{axis}_{name}") for name in ("rc_rate", "srate", "expo", "rate_limit")
    )

    def with_expo(power: int) -> np.ndarray:
        return x + expo / 100 * (x**power - x)

    def boost(share: np.ndarray) -> np.ndarray:
        return 1 / np.maximum(1 - share, 0.01)

    if config.rates_type == "BETAFLIGHT":
        rate = 2 * (rc_rate + 14.54 * max(rc_rate - 200, 0)) * with_expo(4) * boost(x * srate / 100)
    elif config.rates_type == "RACEFLIGHT":
        rate = 10 * rc_rate * with_expo(3) * (1 + x * srate / 100)
    elif config.rates_type == "KISS":
        rate = 2 * rc_rate * with_expo(3) * boost(x * srate / 100)
    elif config.rates_type == "ACTUAL":
        rate = 10 * (rc_rate * x + max(srate - rc_rate, 0) * x * with_expo(5))
    else:
        linear, boosted = (with_expo(3), x) if config.quickrates_rc_expo else (x, with_expo(3))
        rate = 2 * rc_rate * linear * boost(boosted * (1 - rc_rate / max(5 * srate, rc_rate)))
    return np.minimum(rate, limit)


def throttle_curve(config: Config, x: np.ndarray) -> np.ndarray:
    """Return the mixer's throttle, for a stick from 0 at `min_check` to 1."""
    mid, expo = config.thr_mid / 100, config.thr_expo / 100
    # 2025.12, which was 4.6 until its release, added `thr_hover` and a knot, and made the cubic a parabola.
    count, hover, power = (12, config.thr_hover / 100, 2) if config.version >= (4, 6) else (11, mid, 3)
    knots = np.linspace(0, 1, count)
    end = knots > mid  # 0 or 1: the end of the stick's travel that each knot lies toward
    share = abs(knots - mid) / np.maximum(abs(end - mid), 1e-9)
    table = hover + (end - hover) * (share + expo * (share**power - share))
    table[0] = 0
    throttle, limit = np.interp(x, knots, table), config.throttle_limit_percent / 100
    if config.throttle_limit_type == "OFF" or config.rpm_limit:
        return throttle
    return throttle * limit if config.throttle_limit_type == "SCALE" else np.minimum(throttle, limit)


class Sticks:
    """Converts a throttle and body rates into the RC channels that command them under a configuration."""

    def __init__(self, config: Config) -> None:
        """Refuse a configuration whose mapping from sticks to setpoints is not fixed and invertible."""
        self.config = config
        self._order = [_LETTERS.find(letter) for letter in config.map[:4]]
        # What the firmware calls rcData: pulses after `rxrange`. Both must be valid pulses.
        least, most = max(MIN_PULSE_US, config.rx_min_usec), min(MAX_PULSE_US, config.rx_max_usec)
        spans = [sorted(1000 + 1000 * (np.array([least, most]) - low) / (high - low)) for low, high in config.rxrange]
        spans = np.clip(spans, config.rx_min_usec + 1, config.rx_max_usec - 1).tolist()
        self._deadbands = config.deadband, config.deadband, config.yaw_deadband
        travels = [min(config.mid_rc - low, high - config.mid_rc, 500) for low, high in spans[:3]]
        idle, full = max(config.min_check + ABOVE_MIN_CHECK, spans[3][0]), min(spans[3][1], 2000)
        require(
            config,
            {
                "`feature -3D`, since a low throttle would reverse the motors": "3D" not in config.features,
                "a `map` with the sticks on the first four channels": -1 not in self._order,
                "no `adjrange` that changes the rates or the throttle curve": not config.adjustments & RATE_ADJUSTMENTS,
                "an `rxrange` and a `mid_rc` that leave each stick some travel": idle < full
                and all(travel > band for travel, band in zip(travels, self._deadbands, strict=True)),
            },
        )
        self._curves = []
        for axis, travel, band in zip(AXES, travels, self._deadbands, strict=True):
            offsets = (travel - band) * _DEFLECTIONS
            self._curves.append((np.radians(rate_curve(config, axis, offsets / (500 - band))), band + offsets))
        pulses = np.linspace(idle, full, 1001)
        self._throttles = throttle_curve(config, (pulses - config.min_check) / (2000 - config.min_check)), pulses
        self.max_rates = [float(rates[-1]) for rates, _ in self._curves]
        """The highest roll, pitch and yaw rates, in rad/s either way."""
        self.throttle_span = float(self._throttles[0][0]), float(self._throttles[0][-1])

    def channels(self, throttle: float, body_rates: np.ndarray) -> list[float]:
        """Return the receiver's first four channels in microseconds, for rad/s about the forward, left and up axes."""
        config = self.config
        # High is roll right, nose down and yaw right. Only the last is negative in these axes.
        signs = 1, 1, 1 if config.yaw_control_reversed else -1
        pulses = [
            config.mid_rc + (math.copysign(np.interp(abs(rate), *curve), sign * rate) if rate else 0)
            for rate, sign, curve in zip(body_rates, signs, self._curves, strict=True)
        ]
        pulses.append(float(np.interp(throttle, *self._throttles)))
        raw = [
            low + (pulse - 1000) * (high - low) / 1000
            for pulse, (low, high) in zip(pulses, config.rxrange, strict=True)
        ]
        return [raw[index] for index in self._order]


def require(config: Config, needs: dict[str, bool]) -> None:
    """Refuse a configuration, naming each need that it does not meet."""
    if missing := [need for need, met in needs.items() if not met]:
        raise InputError(f"{config.source}: Betaflight needs {'; '.join(missing)}. Then save its `diff all` again.")
