"""Images and videos as people save them, through each command that takes them."""

import json
import unicodedata

import av
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from gateseg import InputError
from gateseg.core.config import validate
from gateseg.data.store import Dataset
from gateseg.gates.sources.footage import Footage
from gateseg.io.video.files import Frames

SIZE = 67, 45
PICTURE = np.zeros((45, 67, 3), np.uint8)
PICTURE[:20, :30] = 255
NAMES = "x.JPG", "jour é/x.JPG", "día 2/x.png", "día 2/turned à 100%.Jpeg"


def is_upright(rgb):
    return rgb.shape == PICTURE.shape and np.abs(rgb.astype(int) - PICTURE).mean() < 8


def cut(path):
    path.write_bytes(path.read_bytes()[: int(0.7 * path.stat().st_size)])
    return path


@pytest.fixture
def photos(tmp_path):
    """Four pictures, three with one stem, each with a gate at x = 10 + its number; and one that is cut off."""
    root, exif = tmp_path / "vols d'été", Image.Exif()
    exif[0x0112] = 6
    for name in *NAMES, "cut.jpg":
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        turned = "turned" in name
        Image.fromarray(np.rot90(PICTURE, turned)).save(root / name, exif=exif if turned else b"")
    cut(root / "cut.jpg")
    # As a Mac spells accents, with Windows' separators, and with a spreadsheet's last row
    spelled = [unicodedata.normalize("NFD", name).replace("/", "\\") for name in (*NAMES, "Total")]
    rows = [f"{name},{10 + number},5,50,5,50,40,10,40\n" for number, name in enumerate(spelled)]
    (root / "corners.csv").write_text("".join(rows), encoding="utf-8")
    return root


def write_video(path, codec="libx264", turned=False, sound_seconds=0, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture = np.ascontiguousarray(np.rot90(PICTURE, turned))
    with av.open(str(path), "w", options=options) as container:
        container.metadata["title"] = "Zurich"
        stream = container.add_stream(codec, 25, {"g": "1"})
        stream.height, stream.width = picture.shape[:2]
        stream.pix_fmt = "yuv444p" if codec == "libx264" else "yuvj444p"  # which allow odd sides
        if turned:
            stream.set_display_rotation(-90)
        if sound_seconds:
            sound = container.add_stream("pcm_s16le", 8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound_seconds), np.int16), layout="mono")
            silence.sample_rate = 8000
            container.mux(sound.encode(silence))
        for _ in range(30):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
    return path


def names_the_cut(result, name="cut.jpg"):
    return result.code == 0 and len(result.json["skipped"]) == 1 and name in result.json["skipped"][0] in result.err


def test_photos_through_predict(photos, cli, tmp_path):
    result = cli("predict", photos, "--out", tmp_path / "ré sultat", "--json")
    lines = [json.loads(line) for line in (tmp_path / "ré sultat" / "gates.jsonl").read_text().splitlines()]
    assert names_the_cut(result) and [tuple(line["size"]) for line in lines] == [SIZE] * 4
    assert len(list((tmp_path / "ré sultat" / "masks").rglob("*.png"))) == 4


def test_photos_through_import(photos, cli, tmp_path):
    result = cli("data", "import", photos, "--out", tmp_path / "jeu é", "--json")
    assert names_the_cut(result) and "'Total'" in result.err
    samples = list(Dataset(tmp_path / "jeu é"))
    assert all(is_upright(sample.image) for sample in samples)
    lefts = {sample.name: sample.labels.corners[0, 0, 0] for sample in samples}
    assert lefts == {"x.JPG": 10, "jour é/x.JPG": 11, "día 2/x.png": 12, "turned à 100%": 13}


def test_photos_through_eval(photos, cli, monkeypatch):
    monkeypatch.chdir(photos)
    with (photos / "corners.csv").open("a") as table:  # only labelled frames are read
        table.write("cut.jpg,10,5,50,5,50,40,10,40\n")
    result = cli("eval", ".", "--json")
    assert names_the_cut(result) and "'Total'" in result.err
    assert (result.json["images"], result.json["gates"]) == (4, 4)


def test_photos_as_backgrounds(photos, cli, tmp_path):
    options = "--count", 4, "--set", "size=64", "--set", f"sources.composites.backgrounds={photos}", "--json"
    result = cli("data", "generate", "quickstart", "--out", tmp_path / "out", *options)
    assert names_the_cut(result) and result.json["counts"] == {"composites": 4}


def test_a_broken_link_is_skipped_and_a_folder_that_is_not_utf8_is_named(photos, cli, tmp_path):
    (photos / "cut.jpg").unlink()
    (photos / "cut.jpg").symlink_to(tmp_path / "gone.jpg")
    assert names_the_cut(cli("data", "import", photos, "--out", tmp_path / "out", "--json"))
    with pytest.raises(InputError, match="not UTF-8"):
        validate(Footage, {"path": photos.rename(tmp_path / "caf\udce9")}, "recipe")


def test_a_phones_video_through_predict(cli, tmp_path):
    video = write_video(tmp_path / "vol: 100% é.MOV", turned=True)
    video.write_bytes(video.read_bytes().replace(b"Zurich", "Zürich".encode("latin-1")))
    assert all(is_upright(frame.rgb) for frame in Frames(video))
    result = cli("predict", video, "--out", tmp_path / "out", "--json")
    assert (result.json["frames"], result.json["skipped"]) == (30, [])
    assert [frame.rgb.shape for frame in Frames(tmp_path / "out" / "overlay.mp4")] == [(46, 68, 3)] * 30


def test_a_folder_of_videos_through_import(cli, tmp_path):
    for name in "jour é/vol.MP4", "día 2/vol.mp4", "día 2/vol.MOV":
        write_video(tmp_path / "in" / name, turned="MOV" in name)
    cut(write_video(tmp_path / "in" / "crash.mp4"))  # its index was to come last
    for _ in range(2):  # the second run has nothing to make, and still tells
        result = cli("data", "import", tmp_path / "in", "--out", tmp_path / "out", "--json")
        assert names_the_cut(result, "crash.mp4") and result.json["frames"] == 90
    samples = list(Dataset(tmp_path / "out"))
    assert all(is_upright(sample.image) for sample in samples) and len({sample.sequence for sample in samples}) == 3
    alone = cli("data", "import", tmp_path / "in" / "crash.mp4", "--out", tmp_path / "other")
    assert alone.code == 2 and "crash.mp4: cannot be read" in alone.err


@pytest.mark.parametrize(("name", "options"), [("a.mkv", {}), ("a.avi", {}), ("a.mov", {"movflags": "faststart"})])
def test_a_video_that_is_cut_off_says_so_and_a_whole_one_does_not(cli, tmp_path, name, options):
    whole = Frames(write_video(tmp_path / name, "mjpeg", sound_seconds=3, **options))
    assert len(list(whole)) == 30 and not whole.skipped
    frames = Frames(cut(write_video(tmp_path / name, "mjpeg", **options)))
    assert 5 < len(list(frames)) < 30 and f"{name}: cut off after" in frames.skipped[0]
    result = cli("data", "import", frames.source, "--out", tmp_path / "out", "--json")
    assert any("cut off after" in message for message in result.json["skipped"])


def test_a_video_in_an_unknown_codec_is_named(cli, tmp_path):
    video = write_video(tmp_path / "a.avi", "mjpeg")
    video.write_bytes(video.read_bytes().replace(b"MJPG", b"QQQQ"))
    result = cli("predict", video, "--out", tmp_path / "out")
    assert result.code == 2 and "a.avi: holds no video in a known codec" in result.err


def test_heic_is_read_and_other_kinds_are_named(cli, tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    pillow_heif.from_pillow(Image.fromarray(PICTURE)).save(folder / "IMG_1.HEIC")
    (folder / "IMG_1.DNG").touch()
    for command in ["predict"], ["data", "import"]:
        result = cli(*command, folder, "--out", tmp_path / command[0], "--json")
        assert names_the_cut(result, "IMG_1.DNG") and result.json["frames"] == 1
        assert "camera raw pictures" in cli(*command, folder / "IMG_1.DNG", "--out", tmp_path / "none").err
    assert [(s.name, is_upright(s.image)) for s in Dataset(tmp_path / "data")] == [("IMG_1", True)]
    with pytest.raises(InputError, match="a HEIF picture"):
        Frames((folder / "IMG_1.HEIC").rename(folder / "download"))


def test_a_folder_of_12_bit_frames_does_not_flicker(cli, tmp_path):
    (tmp_path / "in").mkdir()
    for number, level in enumerate([10, 50, 200]):
        Image.fromarray(np.full((32, 32), level << 4, np.uint16)).save(tmp_path / "in" / f"{number}.png")
    assert cli("data", "import", tmp_path / "in", "--out", tmp_path / "out").code == 0
    assert [sample.image.max() for sample in Dataset(tmp_path / "out")] == [10, 50, 200]
    assert [frame.rgb.max() for frame in Frames(tmp_path / "in")] == [10, 50, 200]
