import av
import numpy as np
import pytest

from gateseg.gates.scoring import sampling
from gateseg.gates.scoring.sampling import sample_frames
from gateseg.io.images import decode_image, save_image
from gateseg.io.video.files import Frames

COUNT = 240


def video(path, parameters):
    """Each frame's grey level is its number."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 30, {"x264-params": f"qp=4:scenecut=0:b-adapt=0:{parameters}"})
        stream.width, stream.height = 32, 32
        for number in range(COUNT):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((32, 32, 3), number, np.uint8), "rgb24")))
        container.mux(stream.encode())
    return Frames(path)


def checked_numbers(stored):
    numbers = [int(frame.name[-6:]) for frame in stored]
    assert [decode_image(frame.jpeg).mean() for frame in stored] == pytest.approx(numbers, abs=2.5)
    return numbers


@pytest.mark.parametrize("stated", [COUNT, 0, 20])
def test_frames_span_a_video_whatever_length_it_states(tmp_path, stated):
    frames = video(tmp_path / "a.mp4", "keyint=50")
    frames.count = stated
    numbers = checked_numbers(sample_frames(frames, 10))
    assert (len(numbers), numbers[0]) == (10, 0) and numbers[-1] >= 210 and np.diff(numbers).max() <= 32


@pytest.mark.parametrize(
    ("name", "parameters", "step"),
    [
        ("a.mp4", "keyint=20:bframes=3", 20),
        ("a.ts", "keyint=20:bframes=3:open-gop=1", 20),
        ("a.mkv", "keyint=1", 12),
        ("a.mp4", "keyint=999", 12),  # too few key frames
        ("a.avi", "keyint=20:bframes=3", 12),  # no timestamps to number them by
    ],
)
def test_of_a_long_video_only_key_frames_are_decoded_if_they_will_do(tmp_path, monkeypatch, name, parameters, step):
    monkeypatch.setattr(sampling, "MAX_DECODED_FRAMES", 100)
    stored = sample_frames(video(tmp_path / name, parameters), 20)
    numbers = checked_numbers(stored)
    assert numbers == list(range(0, COUNT, step))
    assert [frame.time for frame in stored] == pytest.approx(np.array(numbers) / 30)


def test_only_the_chosen_pictures_of_a_folder_are_read_and_large_ones_are_shrunk(tmp_path):
    for name in "ace":
        save_image(tmp_path / f"{name}.png", np.zeros((20, 2560, 3), np.uint8))
    for name in "bd":
        (tmp_path / f"{name}.png").write_text("damaged")
    stored = sample_frames(frames := Frames(tmp_path), 3)
    assert [frame.name for frame in stored] == ["a", "c", "e"] and not frames.skipped
    assert decode_image(stored[0].jpeg).shape == (10, 1280, 3)
