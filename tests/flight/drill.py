"""`gateseg fly` as a real process between the stand-ins, put through each cause of the failsafe."""

import json
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from threading import Thread

import yaml
from mcap.reader import make_reader
from standins import DRONE, Cable, Transmitter, wait_for

# The command itself, with networks that can be made to fail by creating a file.
LAUNCHER = """
import os, sys, time
import numpy as np
from gateseg.cli.main import main
from gateseg.inference.backends import OnnxBackend
from gateseg.racing.policy_file import Policy

def spoil(kind, method, name):
    sound = getattr(kind, method)
    def spoiled(*args):
        while os.path.exists(f"{name} hangs"):
            time.sleep(0.02)
        if os.path.exists(f"{name} raises"):
            raise RuntimeError("broken")
        return sound(*args) * np.float32(np.nan if os.path.exists(f"{name} gives NaN") else 1)
    setattr(kind, method, spoiled)

spoil(OnnxBackend, "run", "detector")
spoil(Policy, "__call__", "policy")
main()
"""
CAUSES = {
    "video stops": "video is stale",
    "video freezes": "video is frozen",
    "no gate": "no gate",
    "another aspect ratio": "aspect ratio",
    "detector hangs": "detector is too slow or has hung",
    "policy hangs": "policy is not answering",
    "detector gives NaN": "detector's output is not finite",
    "policy gives NaN": "policy's output is not finite",
    "policy raises": "RuntimeError: broken",
    "operator": "operator stopped it",
}


def read_log(path):
    topics = {}
    with path.open("rb") as file:
        for schema, channel, message in make_reader(file, validate_crcs=True).iter_messages():
            fields = json.loads(message.data)
            assert fields.keys() == json.loads(schema.data)["properties"].keys()
            topics.setdefault(channel.topic, []).append(fields | {"time": message.log_time / 1e9})
    return topics


class Drill(ExitStack):
    def __init__(
        self, folder, policy, kind, *options, serial=False, link_timeout=0.25, cable=None, drone=None, **video
    ):
        super().__init__()
        self.folder, self.lines = folder, []
        timeouts = {"link_timeout": link_timeout} | ({"ack_timeout": link_timeout} if link_timeout > 1 else {})
        (folder / "drone.yaml").write_text(yaml.safe_dump(DRONE | timeouts | (drone or {})))
        self.cable, self.video = cable or Cable(kind, serial), Transmitter(on=False, **video)
        self.controller, self.has_switch = self.cable.controller, kind not in ("sbus", "crsf")
        self.callback(self.cable.close)
        self.callback(self.video.close)
        command = [sys.executable, "-c", LAUNCHER, "fly", "--video", self.video.url, "--link", self.cable.url, "--json"]
        command += ["--policy", policy, "--airframe", "kingfisher", "--camera", "fpv", "--drone", "drone.yaml"]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        self.process = subprocess.Popen([*command, "--log", "log.mcap", *options], cwd=folder, text=True, **pipes)
        self.enter_context(self.process)
        self.callback(self.process.kill)
        Thread(target=lambda: [self.lines.append(line) for line in self.process.stderr], daemon=True).start()

    def __enter__(self):
        try:
            wait_for(lambda: self.lines or self.process.poll() is not None, "it to start", 300)
        except BaseException:
            self.close()
            raise
        self.video.on = True
        return self

    def says(self, start):
        """Wait until this is how the last line begins."""
        return wait_for(
            lambda: next((line for line in self.lines[-1:] if line.startswith(start)), None),
            lambda: f"{start} after {self.lines} {self.cable.error} {self.video.error}",
        )

    def type(self, line):
        print(line, file=self.process.stdin, flush=True)

    def since(self, start):
        return [heard for heard in self.controller.heard if heard.time > start]

    def engage(self):
        self.says("READY")
        start, self.controller.switch = time.monotonic(), True
        if not self.has_switch:
            self.type("go")
        self.says("FLYING")
        wait_for(lambda: sum(heard.kind == "policy" for heard in self.since(start)) > 3, "commands")

    def make_ready(self):
        self.controller.switch = False
        while self.lines[-1].startswith("SAFE"):  # one answer at a time: a spare "go" would engage a handset's link
            time.sleep(0.1)
            said = len(self.lines)
            self.type("go")
            wait_for(lambda said=said: len(self.lines) > said, "an answer")
        self.says("READY")

    def provoke(self, cause):
        """Return the reason given, and the seconds until the controller heard the safe state."""
        video, start = self.video, time.monotonic()
        changes = {
            "video stops": {"on": False},
            "video freezes": {"frozen": True},
            "no gate": {"gate": False},
            "another aspect ratio": {"size": (video.size[1] * 4 // 3, video.size[1])},
        }.get(cause, {})
        before = {name: getattr(video, name) for name in changes}
        vars(video).update(changes)
        (self.folder / cause).touch()
        if cause == "operator":
            self.type("")
        reason, seconds = self.says("SAFE"), self.time_to_safety(start)
        vars(video).update(before)
        (self.folder / cause).unlink()
        return reason, seconds

    def time_to_safety(self, start):
        return wait_for(lambda: next((h.time for h in self.since(start) if h.kind != "policy"), 0), "safety") - start

    def interrupt(self, number=signal.SIGTERM):
        start = time.monotonic()
        self.process.send_signal(number)
        return self.time_to_safety(start)

    def result(self):
        code = self.process.wait(60)
        return code, json.loads(self.process.stdout.read())
