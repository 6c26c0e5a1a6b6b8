"""Interlaced video and pixels that are not square, through each reader."""

from fractions import Fraction
from threading import Event

import av
import cv2
import numpy as np
import pytest

from gateseg.core.images import resize
from gateseg.data.recordings.videos import Video
from gateseg.io.video.display import displayed, displayed_lazily
from gateseg.io.video.files import Frames
from gateseg.io.video.live import LiveVideo
from gateseg.io.video.planes import PLANAR_FORMATS, Planes


def gate(left, height=480):
    picture = np.full((height, 720, 3), (90, 100, 115), np.uint8)
    picture[60:300, left : left + 280] = 255, 110, 10
    picture[100:260, left + 40 : left + 240] = 90, 100, 115
    return picture


def woven(height, format, by_field):
    """A gate at x = 160 in the top field, and at 180 in the other. Some encoders average the two fields' colours."""
    picture = gate(160, height)
    picture[1::2] = gate(180, height)[1::2]
    frame = av.VideoFrame.from_ndarray(picture, "rgb24").reformat(format=format)
    for parity, left in enumerate([160, 180] if by_field else []):
        field = av.VideoFrame.from_ndarray(gate(left, height), "rgb24").reformat(format=format)
        for planes in zip(frame.planes, field.planes, strict=True):
            ours, theirs = (np.frombuffer(plane, np.uint8).reshape(plane.height, -1) for plane in planes)
            ours[parity::2] = theirs[parity::2]
    return frame


def write(path, frame, codec="libx264", aspect=None, turned=False, **options):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 30, options, bit_rate=20_000_000)
        stream.width, stream.height, stream.pix_fmt = frame.width, frame.height, frame.format.name
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
        if turned:
            stream.set_display_rotation(-90)
        for frame.pts in range(4):
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def through_each_reader(path):
    """Return the last frame that predict and import see, and the first of a live source."""
    video, live = Video(path), LiveVideo("udp://127.0.0.1:1")
    live.url, live.options = str(path), {}
    imported = next(video.read(video.entries([])[-1:], []))[1].image
    return list(Frames(path))[-1].rgb, imported, np.asarray(next(live(Event()))[0])


def wrong_pixels(rgb, expected):
    """Count those that differ, in patches wider than an edge's blur."""
    assert rgb.shape == expected.shape
    return int(cv2.erode((cv2.absdiff(rgb, expected).max(2) > 25).view(np.uint8), np.ones((1, 5)))[110:250].sum())


@pytest.mark.parametrize(
    ("name", "codec", "height", "format", "by_field", "options"),
    [
        ("flagged.mp4", "libx264", 360, "yuv420p", True, {"flags": "+ildct"}),
        ("flagged.ts", "libx264", 360, "yuv420p", False, {"flags": "+ildct"}),
        ("flagged.mkv", "libx264", 360, "yuv422p10le", True, {"flags": "+ildct"}),
        ("dvr.avi", "mjpeg", 480, "yuvj422p", False, {}),
        ("dvr.mov", "libx264", 576, "yuv420p", False, {}),
    ],
)
def test_interlaced_video_shows_one_field(tmp_path, name, codec, height, format, by_field, options):
    frame = woven(height, format, by_field)
    assert wrong_pixels(frame.to_ndarray(format="rgb24"), gate(160, height)) > 3000
    for rgb in through_each_reader(write(tmp_path / name, frame, codec, **options)):
        assert wrong_pixels(rgb, gate(160, height)) == 0


def test_a_progressive_frame_with_noise_and_thin_lines_keeps_every_row():
    picture = (gate(160) + np.random.default_rng(0).normal(0, 15, (480, 720, 1))).clip(0, 255).astype(np.uint8)
    picture[301:400:4] = 255
    assert (displayed(av.VideoFrame.from_ndarray(picture, "rgb24")) == picture).all()


@pytest.mark.parametrize(
    ("name", "aspect", "width", "turned"),
    [
        ("a.mp4", Fraction(8, 9), 640, False),
        ("a.ts", Fraction(32, 27), 853, False),
        ("a.mov", Fraction(8, 9), 640, True),
    ],
)
def test_pixels_are_made_square(tmp_path, name, aspect, width, turned):
    frame = av.VideoFrame.from_ndarray(gate(160), "rgb24").reformat(format="yuv420p")
    for rgb in through_each_reader(write(tmp_path / name, frame, aspect=aspect, turned=turned)):
        assert wrong_pixels(np.rot90(rgb, turned), cv2.resize(gate(160), (width, 480))) == 0


@pytest.mark.parametrize("format", sorted(PLANAR_FORMATS))
@pytest.mark.parametrize(("colourspace", "colour_range"), [(2, 0), (1, 1), (1, 2), (5, 1), (6, 2)])
def test_shrinking_the_planes_gives_what_shrinking_rgb_does(format, colourspace, colour_range):
    colours = np.random.default_rng(0).integers(30, 225, (5, 9, 3), np.uint8)
    frame = av.VideoFrame.from_ndarray(cv2.resize(colours, (642, 362)), "rgb24").reformat(format=format)
    frame.colorspace, frame.color_range = colourspace, 2 if "j" in format else colour_range
    lazy, whole = displayed_lazily(frame), displayed(frame)
    assert isinstance(lazy, Planes) and lazy.shape == whole.shape and np.array_equal(lazy, whole)
    errors = cv2.absdiff(resize(lazy, (128, 128)), resize(whole, (128, 128)))
    assert errors.mean() < 1.5 and errors.max() <= 5
