"""A link from its address."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from gateseg.core.errors import InputError
from gateseg.runtime.links.base import Link
from gateseg.runtime.links.drone import Drone
from gateseg.runtime.links.handset import CrsfLink, SbusLink
from gateseg.runtime.links.mavlink import AutopilotLink, BenchLink, BenchVelocityLink, MavlinkLink, VelocityLink
from gateseg.runtime.links.msp import MspLink
from gateseg.runtime.links.stick_link import StickLink

Kind = type[AutopilotLink] | type[StickLink]
_RACING: dict[str, Kind] = {
    "mavlink": MavlinkLink,
    "bench": BenchLink,
    "msp": MspLink,
    "sbus": SbusLink,
    "crsf": CrsfLink,
}
_VELOCITY: dict[str, Kind] = {"mavlink": VelocityLink, "bench": BenchVelocityLink}


def link_kind(url: str, velocities: bool = False) -> Kind:
    """Return the class of the link at an address, without opening it."""
    scheme = url.partition(":")[0]
    if scheme not in _RACING:
        raise InputError(
            f"{url}: not a link. Give mavlink:udpin:HOST:PORT, mavlink:udpout:HOST:PORT, or mavlink:, msp:, sbus: or "
            "crsf: and a serial device, as in msp:/dev/ttyACM0,115200. For a plain listener, give "
            "bench:udpout:HOST:PORT."
        )
    if velocities and scheme not in _VELOCITY:
        raise InputError(
            f"{url}: a hallway model asks for velocities, which sticks cannot carry. "
            "Give a mavlink: link to PX4 or ArduPilot."
        )
    return (_VELOCITY if velocities else _RACING)[scheme]


@contextmanager
def open_link(url: str, drone: Drone, velocities: bool = False) -> Iterator[Link]:
    """Open a kind of link and its port, and check what can be checked of the flight controller."""
    kind = link_kind(url, velocities)
    if issubclass(kind, StickLink) and (drone.rates or not drone.betaflight):
        raise InputError(
            f"{url}: what the sticks mean is read from Betaflight's `diff all`. Save that to a file, and name it in "
            "the drone file as `betaflight: FILE`, with no `rates`. thrust_map's throttle is then the one after "
            "Betaflight's curve: see docs/flying.md."
        )
    with closing(kind.open_port(url.partition(":")[2].removeprefix("//"))) as port:
        yield kind(port, drone)
