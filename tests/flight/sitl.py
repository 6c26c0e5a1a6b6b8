"""Betaflight's software-in-the-loop target, with a receiver, a drone at rest, and its first UART on a pty."""

import os
import pty
import select
import socket
import struct
import subprocess
import time
import tty
from collections import deque
from contextlib import ExitStack, suppress

from standins import Controller, Running, sticks_kind, wait_for

SETUP = """
serial UART2 1 115200 57600 0 115200
serial UART3 1 115200 57600 0 115200
aux 0 0 0 1700 2100 0 0
aux 1 50 1 1700 2100 0 0
feature -GPS
set motor_pwm_protocol = PWM
set small_angle = 180
set pwr_on_arm_grace = 0
set runaway_takeoff_prevention = OFF
set msp_override_channels_mask = 15
set debug_mode = ANGLERATE
"""


def connect(port):
    with suppress(ConnectionRefusedError):
        line = socket.create_connection(("127.0.0.1", port), 10)
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return line


class Sitl(Running):
    """The second UART is the test's own. `lags` are from each command's arrival here to its acknowledgement."""

    def __init__(self, firmware, folder, *lines):
        self.controller, self.sticks = Controller(), [1500, 1500, 1000, 1500]
        self.controller.armed, self.lags, self.waiting, self.sent = False, [], deque(), 0
        (folder / "setup.txt").write_text(SETUP + "\n".join(lines) + "\nsave\n")
        quiet = {"cwd": folder, "stdout": subprocess.DEVNULL}
        subprocess.run([firmware, "--config", "setup.txt"], timeout=60, check=True, **quiet)
        with ExitStack() as stack:
            process = stack.enter_context(subprocess.Popen([firmware], **quiet))
            stack.callback(process.kill)
            uarts = (stack.enter_context(wait_for(lambda port=port: connect(port))) for port in (5761, 5762, 5763))
            self.uart, self.probe, self.spare = uarts
            self.udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            self.ours, theirs = pty.openpty()
            for end in self.ours, theirs:
                stack.callback(os.close, end)
            tty.setraw(theirs)
            self.url, self.stack = f"msp:{os.ttyname(theirs)}", stack.pop_all()
        self.start()

    def turn(self):
        ready, now = select.select([self.ours, self.uart], [], [], 0.001)[0], time.monotonic()
        self.spare.sendall(b"\0")  # its TCP thread keeps replies for up to 10 ms unless something arrives
        if self.ours in ready:
            self.uart.sendall(data := os.read(self.ours, 4096))
            for frame in data.split(b"$M<\x08\xc8")[1:]:
                self.waiting.append(now)
                self.controller.note(sticks_kind(*struct.unpack_from("<4H", frame)))
        if self.uart in ready:
            os.write(self.ours, data := self.uart.recv(4096))
            self.lags += [now - self.waiting.popleft() for _ in range(data.count(b"$M>\x00\xc8"))]
        if now - self.sent > 0.004:
            self.sent, switches = now, [1000 + 1000 * on for on in (self.controller.armed, self.controller.switch)]
            self.udp.sendto(struct.pack("<d16H", now, *self.sticks, *switches, *[1000] * 10), ("127.0.0.1", 9004))
            # Its time stands still, or the firmware would scale its clock by our jitter.
            at_rest = struct.pack("<18d", 0, 0, 0, 0, 0, 0, -9.81, 1, *[0] * 9, 101325)
            self.udp.sendto(at_rest, ("127.0.0.1", 9003))

    def ask(self, code):
        self.probe.sendall(b"$M<" + bytes([0, code, code]))
        reply = b""
        while len(reply) < 6 + sum(reply[3:4]):
            reply += self.probe.recv(4096)
        return reply[5:-1]

    def cli(self, command):
        """The firmware's TCP port now and then garbles a long answer, so ask until one comes twice."""
        answers = []
        while (answer := self._ask_cli(command)) not in answers:
            answers.append(answer)
            assert len(answers) < 100, f"no two answers to '{command}' agree"
        return answer

    def _ask_cli(self, command):
        self.probe.sendall(b"\x02" + command.encode() + b"\n\x03")
        reply = b""
        while not reply.endswith(b"\x03"):
            reply += self.probe.recv(65536)
        return reply[1:-1].decode()

    def arm(self):
        wait_for(lambda: not any((status := self.ask(101))[17 + status[15] :][:4]), lambda: self.ask(101).hex(), 20)
        self.controller.armed = True
        wait_for(lambda: self.ask(101)[6] & 1, "arming", 20)

    def setpoints(self):
        """In deg/s, about the forward, left and up axes."""
        return struct.unpack_from("<3h", self.ask(254))

    def throttle(self):
        return sum(struct.unpack_from("<4H", self.ask(104))) / 4000 - 1

    def close(self):
        with self.stack:
            super().close()
