"""A link from its address."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from gateseg.core.errors import InputError
from gateseg.flight.commands import Command, Velocity
from gateseg.flight.links.base import Link
from gateseg.flight.links.drone import Drone
from gateseg.flight.links.handset import CrsfLink, SbusLink
from gateseg.flight.links.mavlink import AutopilotLink, BenchLink, BenchVelocityLink, MavlinkLink, VelocityLink
from gateseg.flight.links.msp import MspLink
from gateseg.flight.links.stick_link import StickLink

Kind = type[AutopilotLink] | type[StickLink]
_BODY_RATES: dict[str, Kind] = {
    "mavlink": MavlinkLink,
    "bench": BenchLink,
    "msp": MspLink,
    "sbus": SbusLink,
    "crsf": CrsfLink,
}
_VELOCITY: dict[str, Kind] = {"mavlink": VelocityLink, "bench": BenchVelocityLink}


def link_kind(url: str, command: type[Command | Velocity] = Command) -> Kind:
    """Return the class of the link at an address, without opening it."""
    scheme, velocities = url.partition(":")[0], command is Velocity
    if scheme not in _BODY_RATES:
        raise InputError(
            f"{url}: not a link. Give mavlink:udpin:HOST:PORT, mavlink:udpout:HOST:PORT, or mavlink:, msp:, sbus: or "
            "crsf: and a serial device, as in msp:/dev/ttyACM0,115200. For a plain listener, give "
            "bench:udpout:HOST:PORT."
        )
    if velocities and scheme not in _VELOCITY:
        raise InputError(
            f"{url}: this model asks for velocities, which sticks cannot carry. "
            "Give a mavlink: link to PX4 or ArduPilot."
        )
    return (_VELOCITY if velocities else _BODY_RATES)[scheme]


@contextmanager
def open_link(
    url: str, drone: Drone, command: type[Command | Velocity] = Command, max_rates: Sequence[float] | None = None
) -> Iterator[Link]:
    """Open a kind of link and its port, and check what can be checked of the flight controller.

    An autopilot must allow `max_rates`, in rad/s. Betaflight's rates are checked with the drone file.
    """
    kind = link_kind(url, command)
    if issubclass(kind, StickLink) and (drone.rates or not drone.betaflight):
        raise InputError(
            f"{url}: what the sticks mean is read from Betaflight's `diff all`. Save that to a file, and name it in "
            "the drone file as `betaflight: FILE`, with no `rates`. thrust_map's throttle is then the one after "
            "Betaflight's curve: see docs/flying.md."
        )
    with closing(kind.open_port(url.partition(":")[2].removeprefix("//"))) as port:
        yield kind(port, drone, max_rates) if issubclass(kind, AutopilotLink) else kind(port, drone)
