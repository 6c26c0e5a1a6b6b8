"""The ways in which a real drone, camera or track is likely to differ from the one that a policy was trained for."""

from typing import Any

from gateseg.racing.sim.race import Race

FLIGHTMARE_DRAG, FLIGHTMARE_MASS = (0.26, 0.28, 0.42), 0.75  # N for each m/s, and the kg of the drone that has it
Change = tuple[Race, dict[str, Any]]
"""A race, and the fields of `Conditions` to fly it in."""


def changes(race: Race) -> dict[str, Change]:
    """Return each change by its name. All the usual disturbances apply on top of it."""

    def airframe(**fields: Any) -> Change:
        return race.model_copy(update={"airframe": race.airframe.model_copy(update=fields)}), {}

    def mismatch(**fields: Any) -> Change:
        return race, {"mismatch": fields}

    if race.airframe.betaflight:
        gains = {f"PID gains times {factor}": mismatch(rate_gain=factor) for factor in (0.6, 1.75)}
    else:
        gains = {
            "rate gains 12, 12, 6": airframe(rate_gains=(12, 12, 6)),
            "rate gains 35, 35, 20": airframe(rate_gains=(35, 35, 20)),
            "Betaflight's stock rate loop": mismatch(betaflight_share=1),
        }
    drag = tuple(part * race.airframe.mass / FLIGHTMARE_MASS for part in FLIGHTMARE_DRAG)
    return {
        "camera tilted 5 degrees up": mismatch(camera_tilt_deg=5),
        "camera tilted 5 degrees down": mismatch(camera_tilt_deg=-5),
        **gains,
        "motor lag 60 ms": airframe(motor_time_constant=0.06),
        "Flightmare's drag": airframe(rotor_drag=drag),
        "thrust 15% down": mismatch(thrust=0.85),
        "video delay 65 ms": (race.model_copy(update={"video_delay": (0.065, 0.065)}), {}),
        "gates moved up to 0.5 m": (race, {"gate_shift": 0.5}),
        "gates moved up to 1 m": (race, {"gate_shift": 1.0}),
        "gates turned up to 15 degrees": (race, {"gate_turn_deg": 15}),
        "standing start": (race, {"standing_share": 1}),
    }
