import cv2
import numpy as np
import pytest

from gateseg.core.errors import InputError
from gateseg.data.recordings.bags import Bag
from gateseg.data.store import Dataset
from gateseg.io.bags import containers
from gateseg.io.bags.images import to_rgb
from gateseg.io.video.files import Frames

ORANGE = np.full((8, 12, 3), (200, 100, 30), np.uint8)


def numbered_frames(ros, count, topic="/cam/image_raw"):
    """Frames whose grey level is their number. They are recorded in pairs, at equal times."""
    frames = (ros.image(np.full((32, 48), n, np.uint8), "mono8", 50 + n / 10) for n in range(count))
    return [(topic, 10**9 + n // 2 * 10**7, frame) for n, frame in enumerate(frames)]


def test_every_frame_is_read_and_counted(ros, tmp_path, cli):
    bag = ros.write(tmp_path, numbered_frames(ros, 60))
    result = cli("data", "import", bag, "--out", tmp_path / "out", "--json").json
    assert (result["frames"], result["labelled"], result["negative"], result["unlabelled"]) == (60, 0, 0, 60)
    assert [sample.image[0, 0, 0] for sample in Dataset(tmp_path / "out")] == list(range(60))


def test_a_shard_reads_only_its_own_frames(ros, tmp_path, monkeypatch):
    bag = Bag.open(ros.write(tmp_path, numbered_frames(ros, 200)))
    entries, passed, messages = bag.entries([]), [], containers.Container.messages
    assert entries[7].time == pytest.approx(50.7)  # the header's time, not the recorder's

    def counted(*arguments):
        return (passed.append(1) or message for message in messages(*arguments))

    monkeypatch.setattr(containers.Container, "messages", counted)
    wanted = [3, 100, 101, 198]
    assert [sample.image[0, 0, 0] for _, sample in bag.read([entries[n] for n in wanted], [])] == wanted
    assert len(passed) == 6


@pytest.mark.parametrize(
    ("encoding", "pixels", "expected"),
    [
        ("bgr8", ORANGE[..., ::-1], (200, 100, 30)),
        ("bgra8", cv2.cvtColor(ORANGE, cv2.COLOR_RGB2BGRA), (200, 100, 30)),
        ("rgb16", (ORANGE.astype(int) * 257).astype(">u2"), (200, 100, 30)),
        ("mono16", np.full((8, 12), 0x8001, "<u2"), (128, 128, 128)),
        ("16UC1", np.full((8, 12), 600, "<u2"), (150, 150, 150)),
        ("bayer_rggb16", np.tile(np.uint16([[200, 100], [100, 30]]) << 4, (4, 6)), (200, 100, 30)),
        ("bgr16", (ORANGE[..., ::-1].astype(int) << 6).astype(">u2"), (200, 100, 30)),
        ("YUYV", cv2.cvtColor(ORANGE, cv2.COLOR_RGB2YUV_YUY2), (200, 100, 30)),
        ("yuv422", cv2.cvtColor(ORANGE, cv2.COLOR_RGB2YUV_UYVY), (200, 100, 30)),
        ("bayer_rggb8", np.tile(np.uint8([[200, 100], [100, 30]]), (4, 6)), (200, 100, 30)),
        ("bayer_grbg8", np.tile(np.uint8([[100, 200], [30, 100]]), (4, 6)), (200, 100, 30)),
    ],
)
def test_encodings_with_padded_rows(ros1, encoding, pixels, expected):
    rgb = to_rgb(ros1.image(pixels, encoding, padding=4))
    assert rgb.shape == (8, 12, 3) and np.abs(rgb.astype(int) - expected).max() <= 2


def test_the_field_that_librealsense_appends_is_passed_over(ros1, tmp_path):
    bag = Bag.open(ros1.write(tmp_path, [("/color/image/data", 1, ros1.image(ORANGE))], suffix=b"\0\0\0\0"))
    assert (next(bag.read(bag.entries([]), []))[1].image == ORANGE).all()


def test_calibration_is_the_topics_own(ros, tmp_path):
    lens = (12, 8), (10, 11, 6, 4), "plumb_bob", (0.1, 0, 0, 0, 0), (9, 9, 5, 3)
    messages = [(f"/{name}", 1, ros.image(ORANGE)) for name in ("a/image_raw", "a/image_rect", "b/image", "c/image")]
    messages += [("/a/camera_info", 1, ros.info(*lens)), ("/b/camera_info", 1, ros.info((12, 8), (0, 0, 0, 0)))]
    path = ros.write(tmp_path, messages)
    raw, rectified = Bag.open(path, "a/image_raw").camera(), Bag.open(path, "/a/image_rect").camera()
    assert (raw.fx, raw.fy, raw.cx, raw.distortion[0]) == (10, 11, 6, 0.1)
    assert (rectified.fx, rectified.cx, rectified.distortion) == (9, 5, ())
    assert Bag.open(path, "/b/image").camera() is None and Bag.open(path, "/c/image").camera() is None
    with pytest.raises(InputError, match=r"--topic.*/a/image_raw.*/c/image"):
        Bag.open(path)
    with pytest.raises(InputError, match="Did you mean '/b/image'"):
        Bag.open(path, "/b/imag")


def test_a_cut_off_bag_names_the_repair(ros1, tmp_path, cli):
    bag = ros1.write(tmp_path, numbered_frames(ros1, 4))
    bag.write_bytes(bag.read_bytes()[:6000])
    result = cli("data", "import", bag, "--out", tmp_path / "out")
    assert result.code == 2 and "take.bag" in result.err and "rosbag reindex" in result.err


def test_a_bag_is_not_taken_for_a_broken_video(ros1, tmp_path):
    with pytest.raises(InputError, match="data import"):
        Frames(ros1.write(tmp_path, numbered_frames(ros1, 1)))


def test_an_mcap_from_ros_1(ros1, tmp_path):
    from mcap.writer import Writer

    with (tmp_path / "take.mcap").open("wb") as file:
        writer = Writer(file)
        writer.start("ros1")
        channel = writer.register_channel("/image", "ros1", writer.register_schema("sensor_msgs/Image", "ros1msg", b""))
        writer.add_message(channel, 5, bytes(ros1.store.serialize_ros1(ros1.image(ORANGE), "sensor_msgs/msg/Image")), 5)
        writer.finish()
    bag = Bag.open(tmp_path / "take.mcap")
    assert (next(bag.read(bag.entries([]), []))[1].image == ORANGE).all()


@pytest.mark.parametrize(
    ("name", "topic", "expected"),
    [
        ("tiny.bag", "/dvs/image_raw", 4),
        ("tiny.mcap", "/dvs1/image_raw", 3),
        ("tiny.mcap", None, "choose an image topic"),
        ("no-messages.bag", None, "no messages"),
        ("ros2-no-images", None, "no images in it"),
    ],
)
def test_real_recordings(real_data, tmp_path, cli, name, topic, expected):
    options = ["--topic", topic] if topic else []
    result = cli("data", "import", real_data / "recordings" / name, "--out", tmp_path, "--json", *options)
    assert result.json["frames"] == expected if topic else result.code == 2 and expected in result.err


@pytest.mark.parametrize(("encoding", "bits"), [("mono16", 10), ("16UC1", 16), ("Mono12", 12), ("png", 14)])
def test_a_dark_frame_is_scaled_as_the_others(ros1, tmp_path, encoding, bits):
    def message(level):
        pixels = np.full((8, 12), level << bits - 8, "<u2")
        if encoding == "png":
            return ros1.make("sensor_msgs/CompressedImage", ros1.header(1), "png", cv2.imencode(".png", pixels)[1])
        return ros1.image(pixels, encoding)

    levels = [10, 50] + [200] * (encoding != "Mono12")  # which states its range
    bag = Bag.open(ros1.write(tmp_path, [("/image", n + 1, message(level)) for n, level in enumerate(levels)]))
    assert [next(bag.read([entry], []))[1].image.max() for entry in bag.entries([])] == levels


@pytest.mark.parametrize("encoding", ["nv12", "NV21", "i420", "yv12", "nv24"])
@pytest.mark.parametrize(("padding", "rows"), [(0, 8), (4, 8), (0, None)])
def test_planar_yuv(ros1, encoding, padding, rows):
    """Some drivers count the chroma's rows into the height, which only 4:2:0 shows by its size."""
    picture = np.pad(ORANGE, ((0, 0), (0, padding), (0, 0)))
    picture[4:] = 20, 90, 220
    y, u, v = np.split(cv2.cvtColor(picture, cv2.COLOR_RGB2YUV_I420).ravel(), np.array([8, 10]) * (12 + padding))
    whole = [plane.reshape(4, -1).repeat(2, 0).repeat(2, 1) for plane in (u, v)]
    chroma = {"nv12": np.c_[u, v], "NV21": np.c_[v, u], "i420": [u, v], "yv12": [v, u], "nv24": np.dstack(whole)}
    message = ros1.image(np.r_[y, np.ravel(chroma[encoding])].reshape(-1, 12 + padding), encoding)
    message.width, message.height = 12, rows or (8 if encoding == "nv24" else 12)
    assert np.abs(to_rgb(message).astype(int) - picture[:, :12]).max() <= 3


@pytest.mark.parametrize(("rows", "spare"), [(200, 0), (200, 1536), (208, 0), (224, 4096), (256, 0)])
def test_nv12_whose_planes_have_more_rows_than_the_picture(ros1, rows, spare):
    picture = np.zeros((rows, 384, 3), np.uint8)
    picture[:100], picture[100:200] = (240, 110, 20), (20, 90, 220)
    y, u, v = np.split(cv2.cvtColor(picture, cv2.COLOR_RGB2YUV_I420).ravel(), np.array([4, 5]) * rows * 96)
    message = ros1.image(np.r_[y, np.c_[u, v].ravel(), np.zeros(spare, np.uint8)][None], "nv12")
    message.width, message.height, message.step = 320, 200, 384
    assert np.abs(to_rgb(message).astype(int) - picture[:200, :320]).max() <= 3


def test_depth_is_not_taken_for_grey(ros1, tmp_path):
    path = ros1.write(tmp_path, [("/depth/image", 1, ros1.image(np.ones((8, 12), "<u2"), "16UC1"))])
    with pytest.raises(InputError, match="holds depth"):
        Bag.open(path, "/depth/image").entries([])
