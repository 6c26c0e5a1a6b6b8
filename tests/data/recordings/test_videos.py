import av
import numpy as np
import pytest

from gateseg.data.recordings import videos
from gateseg.data.recordings.videos import Video
from gateseg.data.store import Dataset
from gateseg.io.video.files import Frames


def write_video(path, codec="libx264", count=100, first=0, clock=0):
    """A bar that moves one pixel a frame, with a key frame every 10 and frames out of order between them."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, {} if codec == "mjpeg" else {"g": "10", "bf": "2"})
        stream.width, stream.height, stream.pix_fmt = 128, 32, "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for number in range(first, first + count):
            frame = np.zeros((32, 128, 3), np.uint8)
            frame[:, : number + 1] = 255
            picture = av.VideoFrame.from_ndarray(frame, "rgb24")
            picture.pts = 25 * clock + number - first
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
    return path


def number_shown(rgb):
    return int((rgb[16, :, 1] > 128).sum()) - 1


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.mkv", "libx264"),
        ("a.ts", "libx264"),
        ("a.avi", "libx264"),
        ("a.avi", "mjpeg"),
        ("a.avi", "mpeg4"),
        ("a.h264", "libx264"),
        ("a.h265", "libx265"),
        ("a.m2ts", "libx264"),
        ("a.mpg", "mpeg2video"),
    ],
)
def test_any_frames_are_those_that_playing_gives(tmp_path, name, codec):
    video = Video(write_video(tmp_path / name, codec))
    entries, skipped = video.entries([]), []
    assert [entry.name for entry in entries] == [frame.name for frame in Frames(video.path)]
    assert entries[50].time == pytest.approx(2.0)
    for wanted in [0, 1, 9, 10, 11, 38, 39, 77, 99], [69, 70], [5]:
        assert [number_shown(s.image) for _, s in video.read([entries[n] for n in wanted], skipped)] == wanted
    assert not skipped


@pytest.mark.parametrize(("suffix", "codec"), [("mkv", "mjpeg"), ("ts", "libx264")])
def test_frames_that_cannot_be_decoded_keep_their_numbers(tmp_path, suffix, codec):
    """One file has a frame of noise, and the other is a stream that was joined after a key frame."""
    path = tmp_path / f"b.{suffix}"
    with av.open(write_video(tmp_path / f"a.{suffix}", codec, 30)) as whole, av.open(path, "w") as damaged:
        stream = damaged.add_stream_from_template(whole.streams.video[0])
        for number, packet in enumerate(packet for packet in whole.demux() if packet.size):
            packet.stream = stream
            if codec == "mjpeg" and number == 7:
                packet.update(bytes(packet.size))
            if codec == "mjpeg" or number:
                damaged.mux(packet)
    video, frames = Video(path), Frames(path)
    entries, played = video.entries([]), {frame.name: number_shown(frame.rgb) for frame in frames}
    assert played == {entry.name: number_shown(sample.image) for entry, sample in video.read(entries, [])}
    assert played[entries[-1].name] == 29
    assert frames.skipped == [f"{path}: {len(entries) - len(played)} of its frames are damaged."]


def test_a_late_frame_costs_no_more_than_its_group(tmp_path, monkeypatch):
    video, decoded, decode = Video(write_video(tmp_path / "a.mp4")), [], videos._decode
    monkeypatch.setattr(videos, "_decode", lambda file: (decoded.append(1) or picture for picture in decode(file)))
    entries = video.entries([])
    assert len(list(video.read([entries[3], entries[95]], []))) == 2
    assert len(decoded) <= 20


def test_a_cut_off_video_gives_what_it_has(tmp_path, cli):
    path = write_video(tmp_path / "a.mkv", "mjpeg")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    count = cli("data", "import", path, "--out", tmp_path / "out", "--json").json["frames"]
    assert 30 < count < 60
    assert [number_shown(sample.image) for sample in Dataset(tmp_path / "out")] == list(range(count))


def test_a_folder_of_videos_with_labels_by_frame_name(tmp_path, cli):
    (tmp_path / "in").mkdir()
    for name in "a.mp4", "b.MOV":
        write_video(tmp_path / "in" / name, count=12)
    (tmp_path / "in" / "corners.csv").write_text("b_000007.jpg,10,8,40,8,40,24,10,24\n")
    assert cli("data", "import", tmp_path / "in", "--out", tmp_path / "out").code == 0
    samples = list(Dataset(tmp_path / "out"))
    assert [(s.sequence, number_shown(s.image)) for s in samples if s.labels] == [("b.MOV", 7)]
    assert len(samples) == 24


@pytest.mark.parametrize(
    ("suffix", "codec", "clocks"),
    [
        ("ts", "libx264", (0, 0, 0)),
        ("ts", "libx264", (1, 0, 5)),
        ("ts", "libx265", (1000, 0, 0)),
        ("mpg", "mpeg2video", (0, 0, 0)),
    ],
)
def test_a_clock_that_restarts_changes_no_frames_number(tmp_path, suffix, codec, clocks):
    parts = [write_video(tmp_path / f"{n}.{suffix}", codec, 35, 35 * n, clock) for n, clock in enumerate(clocks)]
    video, skipped = Video(tmp_path / f"joined.{suffix}"), []
    video.path.write_bytes(b"".join(part.read_bytes() for part in parts))
    played, entries = list(Frames(video.path)), video.entries(skipped)
    assert [(f.name, number_shown(f.rgb)) for f in played] == [(f"joined_{n:06d}", n) for n in range(105)]
    assert [entry.name for entry in entries] == [frame.name for frame in played]
    assert [entry.time for entry in entries] == pytest.approx([frame.time for frame in played])
    assert (np.diff([entry.time for entry in entries]) > 0).all() and entries[-1].time < 10
    for wanted in list(range(105)), [3, 34, 35, 44, 45, 69, 104], [71]:
        assert [number_shown(s.image) for _, s in video.read([entries[n] for n in wanted], skipped)] == wanted
    assert not skipped


@pytest.mark.parametrize("name", ["a.ts", "a.m2ts"])
def test_a_cut_off_transport_stream_says_so(tmp_path, name):
    frames, skipped = Frames(write_video(tmp_path / name)), []
    assert len(list(frames)) == 100 and not frames.skipped
    frames.source.write_bytes(frames.source.read_bytes()[:16384])
    assert 10 < len(list(frames)) == len(Video(frames.source).entries(skipped)) < 100
    assert "cut off after" in skipped[0] == frames.skipped[0]
