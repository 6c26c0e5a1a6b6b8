import json
import math
import re
import signal
import socket
import time
from contextlib import closing
from fractions import Fraction
from threading import Event
from types import SimpleNamespace

import av
import numpy as np
import pytest
from standins import Running, Transmitter, free_port, picture, wait_for

from gateseg import InputError
from gateseg.io.video import live
from gateseg.io.video.feed import Feed, FreezeDetector
from gateseg.io.video.files import Frames, video_writer
from gateseg.io.video.live import LiveVideo, open_source

SDP = "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=-\r\nc=IN IP4 127.0.0.1\r\nt=0 0\r\n"
SDP += "m=video {} RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=fmtp:96 packetization-mode=1\r\n"


class RtspServer(Running):
    def __init__(self):
        self.listener, self.sender = socket.create_server(("127.0.0.1", 0)), None
        self.listener.settimeout(0.05)
        self.url = f"rtsp://127.0.0.1:{self.listener.getsockname()[1]}/drone"
        self.start()

    def turn(self):
        try:
            client = self.listener.accept()[0]
        except TimeoutError:
            return
        with client:
            while (request := client.recv(4096).decode()) and not request.startswith("TEARDOWN"):
                body, head = SDP.format(0) * request.startswith("DESCRIBE"), re.search(r"CSeq: \d+\r\n", request)[0]
                if ports := re.search(r"client_port=(\d+)-\d+", request):
                    self.sender = Transmitter(rtp_port=int(ports[1]))
                    head += f"Session: 1\r\nTransport: RTP/AVP;unicast;{ports[0]}\r\n"
                client.sendall(f"RTSP/1.0 200 OK\r\n{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        if self.sender:
            self.sender.close()


def shows(feed, size, after=-math.inf):
    wait_for(lambda: feed.newest and feed.newest.time > after and feed.newest.value.shape[1::-1] == size, size)


def test_a_stream_that_stops_is_opened_again_and_may_change_its_size(monkeypatch):
    monkeypatch.setattr(live, "READ_SECONDS", 0.3)
    openings = []
    spy = SimpleNamespace(**vars(av) | {"open": lambda *args, **more: openings.append(1) or av.open(*args, **more)})
    monkeypatch.setattr(live, "av", spy)
    with closing(Transmitter()) as sender, closing(Feed(LiveVideo(sender.url))) as feed:
        shows(feed, (320, 180))
        sender.size = 160, 90
        shows(feed, (160, 90))
        opened, sender.on = len(openings), False
        wait_for(lambda: len(openings) > opened, "the timeout")
        sender.on, sender.size = True, (320, 180)
        shows(feed, (320, 180))


def test_rtsp_and_described_rtp_give_frames(tmp_path):
    with closing(RtspServer()) as server, closing(Feed(open_source(server.url))) as feed:
        shows(feed, (320, 180))
    (tmp_path / "fpv.sdp").write_text(SDP.format(port := free_port()))
    with closing(Transmitter(rtp_port=port)), closing(Feed(open_source(str(tmp_path / "fpv.sdp")))) as feed:
        shows(feed, (320, 180))


def test_predict_takes_a_stream_until_it_ends(cli, tmp_path, monkeypatch):
    from gateseg.gates import predictor as predictors

    def paint(rgb, mask):
        seen.append(rgb)
        if len(seen) == 5:
            signal.raise_signal(signal.SIGINT)
        return rgb

    seen = []
    monkeypatch.setattr(predictors, "paint", paint)
    with closing(Transmitter()) as sender:
        result = cli("predict", sender.url, "--out", tmp_path, "--patience", 60, "--json")
    lines = [json.loads(line) for line in (tmp_path / "gates.jsonl").read_text().splitlines()]
    assert result.json["frames"] == len(lines) == len(list(Frames(tmp_path / "overlay.mp4"))) == 5
    assert all(line["gates"] for line in lines)
    monkeypatch.setattr(live, "OPEN_SECONDS", 0.1)
    assert "no frame came" in cli("predict", sender.url, "--stream", "--patience", 0.1).err


def test_a_slow_reader_gets_only_the_newest():
    with closing(Feed(lambda stop: ((number, number) for number in range(100)))) as feed:
        wait_for(lambda: feed.ended)
        assert feed.after(None).value == 99 and feed.after(feed.newest, 0) is None


def test_frames_that_queue_behind_a_slow_decoder_show_their_age(monkeypatch):
    clock, frame = SimpleNamespace(now=0.0), av.VideoFrame(16, 16, "rgb24")
    monkeypatch.setattr(live, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def ages(decoding, gap=0.02):
        def decode():
            clock.now += decoding
            return [frame]

        def packets(start):
            for number in range(10):
                clock.now = max(clock.now, start + number * gap)
                yield SimpleNamespace(size=1, dts=number, time_base=Fraction(1, 50), decode=decode)

        return [clock.now - taken for _, taken in live._decode(packets(clock.now), Event())]

    assert ages(0.005) == pytest.approx([0.005] * 10)
    assert ages(0.03) == pytest.approx(0.03 + 0.01 * np.arange(10))
    assert len(ages(0.005, gap=1.1)) == 1  # what a timeout flushes out is not taken for new


def test_a_file_plays_no_faster_than_it_was_filmed_and_its_repeats_are_still(tmp_path):
    with video_writer(tmp_path / "a.mp4", 50) as write:
        for index in 0, 1, 2, 2, 2, 3:
            write(picture(index))
    still = FreezeDetector()
    played = [(still(rgb), due, time.monotonic()) for rgb, due in open_source(str(tmp_path / "a.mp4"))(Event())]
    stills, dues, shown = np.array(played).T
    assert stills.tolist() == [0, 0, 0, 1, 1, 0] and np.diff(dues) == pytest.approx(0.02) and (shown >= dues).all()


def test_a_clock_on_a_frozen_picture_is_not_motion_and_a_pan_of_one_pixel_is():
    still, frame = FreezeDetector(), np.random.default_rng(0).integers(0, 255, (24, 43, 3), np.uint8)
    frame = frame.repeat(30, 0).repeat(30, 1)
    assert not still(frame[:, :1280].copy())
    frame[10:40, 10:60] = 255
    assert still(frame[:, :1280].copy()) and not still(frame[:, 1:1281].copy())


def test_a_camera_takes_its_mode_from_the_address(monkeypatch):
    monkeypatch.setattr(live.Path, "exists", lambda path: str(path) == "/dev/video7")
    camera = open_source("/dev/video7?video_size=1280x720&framerate=60")
    assert (camera.url, camera.format) == (open_source("7").url, "v4l2") == ("/dev/video7", "v4l2")
    assert camera.options == {"video_size": "1280x720", "framerate": "60"} and av.ContainerFormat("v4l2").is_input
    for source, message in ("/dev/video8", "no such file or camera"), ("ftp://me:secret@127.0.0.1/a", "udp://"):
        with pytest.raises(InputError, match=message) as refusal:
            open_source(source)
        assert "secret" not in str(refusal.value)
