"""Serial ports and UDP sockets that never block, and that raise `OSError` when they fail."""

import os
import re
import socket
from typing import Any, Protocol

from gateseg.core.errors import InputError
from gateseg.core.extras import require

MIN_BAUD = 57_600  # any slower, and commands would queue in the driver
_MAX_DATAGRAMS = 64  # in one read, so that a flood cannot hold up the loop


class Port(Protocol):
    """Bytes to and from a device."""

    name: str

    def read(self) -> bytes:
        """Return what has arrived."""

    def write(self, data: bytes) -> None:
        """Send all of it now."""

    def close(self) -> None:
        """Free the port."""


class SerialPort:
    """A serial port, held exclusively."""

    def __init__(self, name: str, baud: int, parity: str = "N", stopbits: int = 1) -> None:
        self.name = name
        device, _, speed = name.partition(",")
        if speed and not (speed.isdecimal() and int(speed) >= MIN_BAUD):
            raise InputError(f"{name}: after the comma, give a baud rate of {MIN_BAUD} or more.")
        try:
            self._serial = require("serial", "flight").Serial(
                device, int(speed or baud), parity=parity, stopbits=stopbits, timeout=0, exclusive=True
            )
        except (OSError, ValueError) as error:  # the second for a baud rate that the adapter lacks
            raise InputError(f"{device}: cannot be used ({error}). Check the cable, and that it is free.") from None

    def read(self) -> bytes:
        return self._serial.read(4096)

    def write(self, data: bytes) -> None:
        # pyserial's own write spins for ever on a full buffer when told not to wait.
        if os.write(self._serial.fileno(), data) < len(data):
            raise OSError("its buffer is full")

    def close(self) -> None:
        self._serial.close()


class UdpPort:
    """`udpout:HOST:PORT` talks to that address. `udpin:HOST:PORT` listens there, and talks to the first sender."""

    def __init__(self, name: str) -> None:
        self.name = name
        match = re.fullmatch(r"udp(in|out):([^:/]+):(\d{1,5})", name)
        if not match or int(match[3]) > 65535:
            raise InputError(f"{name}: write it as udpin:HOST:PORT to listen, or udpout:HOST:PORT to call.")
        self._socket, self._listens = socket.socket(socket.AF_INET, socket.SOCK_DGRAM), match[1] == "in"
        self._socket.setblocking(False)
        try:
            address = socket.gethostbyname(match[2]), int(match[3])
            if self._listens:
                self._socket.bind(address)
        except OSError as error:
            self.close()
            raise InputError(f"{name}: cannot be used ({error}). Check the address, and that it is free.") from None
        self._peer: Any = None if self._listens else address

    def read(self) -> bytes:
        data = b""
        for _ in range(_MAX_DATAGRAMS):
            try:
                datagram, sender = self._socket.recvfrom(65535)
            except BlockingIOError:
                break
            data, self._peer = data + datagram, self._peer or sender
        return data

    def write(self, data: bytes) -> None:
        if self._peer:
            self._socket.sendto(data, self._peer)

    def close(self) -> None:
        self._socket.close()


def open_mavlink_port(name: str) -> Port:
    """Open a UDP address or a serial device."""
    return UdpPort(name) if name.startswith(("udp", "tcp")) else SerialPort(name, 921_600)
