"""From a pilot's figures and Betaflight's files to `airframe.yaml` and `drone.yaml`."""

import math
import os
from pathlib import Path
from typing import Any, get_args

import numpy as np
import yaml

from gateseg.core.config import validate
from gateseg.core.errors import InputError
from gateseg.core.files import write_text
from gateseg.core.outputs import output_folder
from gateseg.flight.commands import GRAVITY
from gateseg.flight.links.betaflight import AXES, Config, read_config
from gateseg.flight.links.drone import Drone
from gateseg.flight.links.sticks import Sticks
from gateseg.racing.identification import fitting
from gateseg.racing.identification.blackbox import INTERVAL, Flight, read_flight
from gateseg.racing.identification.estimates import estimate
from gateseg.racing.identification.parts import Parts
from gateseg.racing.identification.tunes import header_settings, idle_of, tune_of
from gateseg.racing.sim.airframe import Airframe, Estimate, Tune
from gateseg.racing.sim.blades import pack_blades

AIRFRAME, DRONE = "airframe.yaml", "drone.yaml"
THRUST_RESERVE = 0.8  # of the most thrust, that a policy may ask for: the rest is for torque and sag
MAP_THROTTLES = np.array([0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.85, 1])
CELL_VOLTS = 3.4, 4.45  # the range at arming
SHOWN_SECONDS = 0.5  # that a log must spend at a thrust or above, for the map to count as measured that far
GIVEN, FITTED, ESTIMATED, CHOSEN = "given", "fitted to the log", "estimated", "chosen to be within its reach"


def init(
    out: Path,
    parts: Parts,
    tilt_deg: float,
    diff: Path | None = None,
    blackbox: Path | None = None,
    flight_number: int | None = None,
    camera_offset: tuple[float, float, float] | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write both files into `out`. Return their paths, each figure's origin, the fit's scores and any warnings."""
    with output_folder(out, "drone init") as folder:
        folder.claim([AIRFRAME, DRONE], overwrite, [diff, blackbox])
        config = read_config(diff) if diff else None
        flight = read_flight(blackbox, flight_number) if blackbox else None
        found = _Identification(parts, config, flight, camera_offset)
        unused = {"rate_gains"} if found.airframe.betaflight else None
        fields = _rounded(found.airframe.model_dump(mode="json", exclude=unused, exclude_none=True))
        airframe = _checked(fields)
        thrusts = fitting.steady_thrust(airframe, MAP_THROTTLES)
        drone: dict[str, Any] = {
            "thrust_map": _rounded(np.column_stack([MAP_THROTTLES, thrusts]).tolist()),
            "camera_tilt_deg": tilt_deg,
        }
        validate(Drone, drone | {"betaflight": config}, "the drone").check_reach(airframe.record(), out / DRONE)
        if diff:
            drone["betaflight"] = Path(os.path.relpath(diff.resolve(), out.resolve())).as_posix()
        origins = {
            name: found.origins.get(name, ESTIMATED) for name in (*fields, *airframe.estimated) if name != "estimated"
        }
        origins["thrust_map"] = origins["max_motor_thrust"]
        write_text(out / AIRFRAME, _commented(fields, origins | {"estimated": "training randomises these more widely"}))
        write_text(out / DRONE, _commented(drone, origins))
    files = {"airframe": str(out / AIRFRAME), "drone": str(out / DRONE)}
    figures = {"tilt_deg": tilt_deg, "thrust_to_weight": float(thrusts[-1] / GRAVITY)}
    figures["hover_throttle"] = float(np.interp(GRAVITY, thrusts, MAP_THROTTLES))
    return files | figures | {"origins": origins, "fit": found.scores, "warnings": found.warnings}


class _Identification:
    """An airframe, with where each figure came from."""

    def __init__(self, parts: Parts, config: Config | None, flight: Flight | None, camera_offset: Any) -> None:
        self.origins = {"mass": GIVEN, "max_thrust_command": CHOSEN, "max_body_rates": CHOSEN}
        self.warnings: list[str] = []
        self.scores: dict[str, Any] | None = None
        self.reference = Airframe.load("kingfisher")
        # A header lacks some settings, which the diff of the same firmware then gives.
        own = config.settings if config and (not flight or flight.version == config.version) else {}
        logged = own | header_settings(flight.header) if flight else own
        source = flight.source if flight else config.source if config else ""
        fields = dict(self.reference) | estimate(parts, idle_of(logged, source))
        self.airframe = Airframe.model_construct(**fields)  # it is checked once the log has had its say
        if camera_offset:
            self._set(GIVEN, camera_offset=camera_offset)
        if flight:
            _check_cells(parts, flight)
            self._set(f"from {Path(flight.source).name}", betaflight=tune_of(logged, flight.version, flight.source))
            self._fit(flight)
        if config:
            self._take_tune(config, flight)
        elif flight:
            self.warnings.append("Links to Betaflight need its `diff all` too: give --diff.")
        self._limit_commands(config)
        if flight and self.origins.get("max_motor_thrust") == FITTED:
            self._check_thrust_was_shown(flight)
        else:
            cause = "The log has no accelerometer, so the" if flight else "Without --blackbox, the"
            self.warnings.append(f"{cause} thrust map is an estimate. Measure it before a policy flies this drone.")
        unused = "rate_gains" if self.airframe.betaflight else "smoothing_hz"
        estimated = tuple(name for name in get_args(Estimate) if name not in {*self.origins, unused})
        self.airframe = self.airframe.model_copy(update={"estimated": estimated})

    def _set(self, origin: str, **fields: Any) -> None:
        self.airframe = self.airframe.model_copy(update=fields)
        self.origins |= dict.fromkeys(fields, origin)

    def _fit(self, flight: Flight) -> None:
        """Score a fit to the first half on the second, and keep a fit to the whole."""
        estimated, unseen = self.airframe, flight.using(0.5, 1)

        def fitted(part: Flight) -> Airframe:
            return fitting.fit_rates(estimated if part.lift is None else fitting.fit_thrust(estimated, part), part)

        self.airframe = fitted(flight)
        if flight.lift is not None:
            # Its sag stays an estimate, since a race drains the battery faster than most flights do.
            self.origins |= dict.fromkeys(
                ("max_motor_thrust", "motor_curve", "motor_time_constant", "idle_speed"), FITTED
            )
        if still := [axis for axis, moved in zip(AXES, fitting.excited_axes(flight), strict=True) if not moved]:
            self.warnings.append(f"The log has too little {' and '.join(still)} to fit. Log some sharp turns.")
        else:
            self.origins |= dict.fromkeys(("inertia", "torque_to_thrust", "rotor_inertia"), FITTED)
        try:
            half = fitted(flight.using(0, 0.5)) if unseen.usable.any() and flight.using(0, 0.5).usable.any() else None
        except InputError:  # the first half alone is too calm to fit
            half = None
        if half is None:
            self.warnings.append("The fit could not be checked, since half of the log shows too little.")
            return
        default = {"betaflight": None, "motor_time_constant": self.reference.motor_time_constant}
        models = {"fitted": half, "estimated": estimated, "default": half.model_copy(update=default)}
        errors = {
            name: fitting.gyro_error(fitting.predict_gyro(model, flight), unseen) for name, model in models.items()
        }
        errors["setpoint"] = fitting.gyro_error(flight.setpoints, unseen)
        self.scores = {"seconds": float(flight.usable.sum() * INTERVAL), "gyro_error_deg_s": errors}
        if flight.lift is not None:
            self.scores["thrust_error_m_s2"] = {
                name: float(
                    np.sqrt(np.mean((fitting.predict_lift(models[name], flight) - flight.lift)[unseen.usable] ** 2))
                )
                for name in ("fitted", "estimated")
            }
        if math.hypot(*errors["fitted"]) > math.hypot(*errors["default"]):
            self.warnings.append("The fit predicts the gyro worse than the default loop. Log a flight with no crash.")
            self.origins.pop("inertia", None)

    def _take_tune(self, config: Config, flight: Flight | None) -> None:
        """Use the diff's tune, which is the one that will fly."""
        tune, flown = tune_of(config.settings, config.version, config.source), self.airframe.betaflight
        if flight and flown and (flight.version, *_gains(flown)) != (config.version, *_gains(tune)):
            self.warnings.append(
                f"{flight.source} was flown with other firmware or PIDs than {config.source} has. The airframe has "
                "the diff's tune and the log's physics, which is right only if both are of one drone."
            )
        elif flown:  # the log knows the receiver's rate
            tune = tune.model_copy(update=flown.model_dump(include={"smoothing_hz", "throttle_smoothing_hz"}))
        self._set(f"from {Path(config.source).name}", betaflight=tune)

    def _limit_commands(self, config: Config | None) -> None:
        """Give a policy the bundled airframe's limits, or what the motors and the sticks reach if that is less."""
        sticks = Sticks(config) if config else None
        most = fitting.steady_thrust(self.airframe, np.array([sticks.throttle_span[1] if sticks else 1.0]))[0]
        reach = np.floor(10 * np.array(sticks.max_rates)) / 10 if sticks else np.inf
        self._set(
            CHOSEN,
            max_thrust_command=min(self.reference.max_thrust_command, math.floor(10 * THRUST_RESERVE * most) / 10),
            max_body_rates=tuple(np.minimum(self.reference.max_body_rates, reach).tolist()),
        )

    def _check_thrust_was_shown(self, flight: Flight) -> None:
        throttle = np.sort(flight.throttle[flight.usable])[-round(SHOWN_SECONDS / INTERVAL) :]
        if (shown := fitting.steady_thrust(self.airframe, throttle)[0]) < self.airframe.max_thrust_command:
            self.warnings.append(
                f"The log shows thrust up to {shown:.0f} m/s², and a policy may ask for "
                f"{self.airframe.max_thrust_command:g}. Log some full-throttle climbs."
            )
            del self.origins["motor_curve"]


def _gains(tune: Tune) -> tuple[Any, ...]:
    return tune.roll, tune.pitch, tune.yaw


def _check_cells(parts: Parts, flight: Flight) -> None:
    hundredths = flight.header.get("vbatref", "")
    volts = int(hundredths) / 100 if hundredths.isdecimal() else 0
    if volts > 2 and not CELL_VOLTS[0] <= volts / parts.cells <= CELL_VOLTS[1]:
        raise InputError(
            f"{flight.source}: its battery had {volts:.1f} V, which is not {parts.cells} cells. "
            "Check --cells, and that the log is of this drone."
        )


def _checked(fields: dict[str, Any]) -> Airframe:
    """Return the airframe, unless training would refuse it."""
    try:
        airframe = validate(Airframe, fields, "these figures give no drone that could race")
        pack_blades(airframe)
    except InputError as error:
        raise InputError(f"{error} Check the figures given, and their units.") from None
    return airframe


def _rounded(tree: Any) -> Any:
    """Keep four significant figures, and write whole numbers as such."""
    if isinstance(tree, dict):
        return {key: _rounded(value) for key, value in tree.items()}
    if isinstance(tree, list):
        return [_rounded(value) for value in tree]
    if not isinstance(tree, float):
        return tree
    return int(short) if (short := float(f"{tree:.4g}")).is_integer() else short


def _commented(fields: dict[str, Any], comments: dict[str, str]) -> str:
    """Return YAML with a comment on each key's first line."""
    lines = ["# Written by `gateseg drone init`, in SI units."]
    for key, value in fields.items():
        style = None if isinstance(value, dict | list) else False
        first, *rest = yaml.safe_dump({key: value}, default_flow_style=style, sort_keys=False, width=200).splitlines()
        lines += [f"{first}  # {comments[key]}" if key in comments else first, *rest]
    return "\n".join(lines) + "\n"
