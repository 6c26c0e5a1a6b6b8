"""A link from its address."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from gateseg.core.errors import InputError
from gateseg.runtime.links.base import Link
from gateseg.runtime.links.crsf import CrsfLink
from gateseg.runtime.links.drone import Drone
from gateseg.runtime.links.mavlink import BenchLink, BenchVelocityLink, MavlinkLink, VelocityLink
from gateseg.runtime.links.msp import MspLink
from gateseg.runtime.links.ports import SerialPort, open_mavlink_port

_MAVLINK = {"mavlink": MavlinkLink, "bench": BenchLink}
_VELOCITY = {"mavlink": VelocityLink, "bench": BenchVelocityLink}
_BETAFLIGHT = {"crsf": (CrsfLink, 420_000), "msp": (MspLink, 115_200)}


@contextmanager
def open_link(url: str, drone: Drone, velocities: bool = False) -> Iterator[Link]:
    """Open a kind of link and its port, and check what can be checked of the flight controller."""
    scheme, _, address = url.partition(":")
    address = address.removeprefix("//")
    if scheme in _MAVLINK:
        with closing(open_mavlink_port(address)) as port:
            yield (_VELOCITY if velocities else _MAVLINK)[scheme](port, drone)
    elif scheme in _BETAFLIGHT and velocities:
        raise InputError(
            f"{url}: a hallway model asks for velocities, which sticks cannot carry. "
            "Give a mavlink: link to PX4 or ArduPilot."
        )
    elif scheme in _BETAFLIGHT:
        if not drone.rates:
            raise InputError(f"{url}: Betaflight's sticks follow a curve. Add its `rates` to the drone file.")
        kind, baud = _BETAFLIGHT[scheme]
        with closing(SerialPort(address, baud)) as serial:
            yield kind(serial, drone)
    else:
        raise InputError(
            f"{url}: not a link. Give mavlink:udpin:HOST:PORT, mavlink:udpout:HOST:PORT, or mavlink:, crsf: or msp: "
            "and a serial device, as in msp:/dev/ttyACM0,115200. For a plain listener, give bench:udpout:HOST:PORT."
        )
