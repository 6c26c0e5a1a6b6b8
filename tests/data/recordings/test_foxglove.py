"""Foxglove's schemas in each encoding, and topics that hold video."""

import json
from base64 import b64encode
from fractions import Fraction
from importlib import import_module

import av
import numpy as np
import pytest
from mcap.writer import Writer
from mcap_protobuf.schema import build_file_descriptor_set
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from gateseg.core.errors import InputError
from gateseg.data.recordings.bags import Bag
from gateseg.io.images import encode_image
from gateseg.io.pose_log import read_pose_topic

ENCODINGS = "protobuf", "json", "cdr", "ros1"
ROS_TYPES = {"timestamp": "builtin_interfaces/Time", "data": "uint8[]", "D": "float64[]", "K": "float64[9]"}
ROS_TYPES |= {"R": "float64[9]", "P": "float64[12]", "pose": "geometry_msgs/Pose"}
ROS_TYPES |= {"translation": "geometry_msgs/Vector3", "rotation": "geometry_msgs/Quaternion"}


def as_ros(name, fields, ros1):
    """Serialise fields that are given in their schema's order."""
    store, kind = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.LATEST), f"foxglove_msgs/msg/{name}"
    types = [ROS_TYPES.get(key, "string" if isinstance(value, str) else "uint32") for key, value in fields.items()]
    store.register(get_types_from_msg("\n".join(f"{t} f{n}" for n, t in enumerate(types)), kind))

    def build(type, value):
        if isinstance(value, dict):
            type = type if "/msg/" in type else type.replace("/", "/msg/")
            parts = zip(store.fielddefs[type][1], value.values(), strict=True)
            return store.types[type](*(build(inner, part) for (_, (_, inner)), part in parts))
        if isinstance(value, bytes):
            return np.frombuffer(value, np.uint8)
        return np.array(value, float) if isinstance(value, list) else value

    return bytes((store.serialize_ros1 if ros1 else store.serialize_cdr)(build(kind, fields), kind))


def write_mcap(path, encoding, messages):
    """Write (topic, schema's name, seconds, fields) as Foxglove's schemas, all recorded at one time."""
    with path.open("wb") as file:
        writer, channels = Writer(file), {}
        writer.start()
        for topic, name, seconds, fields in messages:
            time, schema = divmod(round(seconds * 1e9), 10**9), [f"foxglove.{name}", encoding, b""]
            keys = ("sec", "nsec") if encoding == "json" else ("seconds", "nanos")
            fields = {"timestamp": dict(zip(keys, time, strict=True)), **fields}
            if encoding == "protobuf":
                kind = getattr(import_module(f"foxglove_schemas_protobuf.{name}_pb2"), name)
                schema[2], raw = build_file_descriptor_set(kind).SerializeToString(), kind(**fields).SerializeToString()
            elif encoding in ("cdr", "ros1"):
                schema[0], raw = (
                    f"foxglove_msgs/{'msg/' * (encoding == 'cdr')}{name}",
                    as_ros(name, fields, encoding == "ros1"),
                )
            else:
                raw = json.dumps(fields, default=lambda data: b64encode(data).decode()).encode()
            if topic not in channels:
                channels[topic] = writer.register_channel(topic, encoding, writer.register_schema(*schema))
            writer.add_message(channels[topic], 5, raw, 5)
        writer.finish()
    return path


def bar(number):
    picture = np.zeros((64, 128, 3), np.uint8)
    picture[:, : number + 1] = 255
    return picture


def numbers_read(bag, entries, skipped):
    return [int((sample.image[16, :, 1] > 128).sum()) - 1 for _, sample in bag.read(entries, skipped)]


def encoded(codec, count, **options):
    """Return each packet's frame number and bytes, in the order of sending, with a key frame every 10."""
    encoder = av.CodecContext.create(codec, "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = 128, 64, "yuv420p", Fraction(1, 25)
    encoder.options, packets = {"g": "10", "bf": "0"} | options, []
    for number in range(count):
        frame = av.VideoFrame.from_ndarray(bar(number), "rgb24")
        frame.pts = number
        packets += encoder.encode(frame)
    return [(packet.pts, bytes(packet)) for packet in packets + encoder.encode()]


def calibration(frame, fx):
    lens = {"distortion_model": "kannala_brandt", "D": [0.1, 0, 0, 0], "K": [fx, 0, 64, 0, fx, 32, 0, 0, 1]}
    return {"frame_id": frame, "width": 128, "height": 64, **lens, "R": [0] * 9, "P": [0] * 12}


def video(packets, format="h264", frame=""):
    return [
        ("/video", "CompressedVideo", 7 + n / 25, {"frame_id": frame, "data": data, "format": format})
        for n, data in packets
    ]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_images_and_video_with_their_own_calibrations(tmp_path, encoding):
    messages = [("/a", "CameraCalibration", 0, calibration("front", 50)), *video(encoded("libx264", 3), frame="front")]
    messages += [("/rear/lens", "CameraCalibration", 0, calibration("rear", 60))]
    for n in range(3):
        raw = {"frame_id": "", "width": 128, "height": 64, "encoding": "rgb8", "step": 384, "data": bar(n).tobytes()}
        jpeg = {"frame_id": "side", "data": encode_image(bar(n)), "format": "jpeg"}
        messages += [("/rear/raw", "RawImage", 7 + n / 25, raw), ("/jpeg", "CompressedImage", 7 + n / 25, jpeg)]
    path = write_mcap(tmp_path / "a.mcap", encoding, messages)
    for topic, lens in ("/video", ("equidistant", 50)), ("/rear/raw", ("equidistant", 60)), ("/jpeg", None):
        bag = Bag.open(path, topic)
        entries, camera = bag.entries([]), bag.camera()
        assert numbers_read(bag, entries, []) == [0, 1, 2]
        assert [entry.time for entry in entries] == pytest.approx([7, 7.04, 7.08])
        assert (camera and (camera.model, camera.fx)) == lens


def test_an_import_takes_the_only_video_and_calibration(tmp_path, cli):
    messages = [("/camera/calibration", "CameraCalibration", 0, calibration("", 50)), *video(encoded("libx264", 6))]
    path = write_mcap(tmp_path / "a.mcap", "protobuf", messages)
    result = cli("data", "import", path, "--to-camera", "fpv", "--size", "128x72", "--out", tmp_path / "out", "--json")
    assert (result.json["frames"], result.json["skipped"]) == (6, []) and Bag.open(path).camera().fx == 50


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_poses(tmp_path, encoding):
    messages = []
    for second in 1, 2:
        p, q = {"x": second, "y": 0, "z": 3}, {"x": 0, "y": 0, "z": 0.6, "w": 0.8}
        messages += [("/pose", "PoseInFrame", second, {"frame_id": "map", "pose": {"position": p, "orientation": q}})]
        for child, move in ("wand", p | {"x": 9}), ("drone", p):
            link = {"parent_frame_id": "map", "child_frame_id": child, "translation": move, "rotation": q}
            messages += [("/tf", "FrameTransform", second, link)]
    for topic in "/pose", "/tf:drone":
        log = read_pose_topic(write_mcap(tmp_path / "a.mcap", encoding, messages), topic)
        assert log.times.tolist() == [1, 2] and log.positions.tolist() == [[1, 0, 3], [2, 0, 3]]
        assert log.rotations[1].as_quat() == pytest.approx([0, 0, 0.6, 0.8])


@pytest.mark.parametrize(
    ("codec", "format", "options"),
    [
        ("libx264", "h264", {}),
        ("libx264", "h264", {"bf": "2"}),
        ("libx265", "h265", {"bf": "3"}),
        ("libvpx-vp9", "vp9", {}),
        ("libsvtav1", "av1", {}),
    ],
)
def test_any_frames_of_a_video_topic_are_found(tmp_path, codec, format, options):
    bag, skipped = Bag.open(write_mcap(tmp_path / "a.mcap", "json", video(encoded(codec, 70, **options), format))), []
    entries = bag.entries(skipped)
    assert [entry.time for entry in entries] == pytest.approx(7 + np.arange(70) / 25)
    for wanted in list(range(70)), [1, 9, 10, 39, 69], [58]:
        assert numbers_read(bag, [entries[n] for n in wanted], skipped) == wanted
    assert not skipped


def test_a_video_that_was_joined_late_and_sends_its_parameters_once(tmp_path):
    packets = encoded("libx264", 50)
    packets[11:] = [(n, data[max(0, data.find(b"\0\0\1\x65")) :]) for n, data in packets[11:]]
    bag, skipped = Bag.open(write_mcap(tmp_path / "a.mcap", "json", video(packets[7:]))), []
    entries = bag.entries(skipped)
    assert numbers_read(bag, entries[35:37], skipped) == [45, 46] and entries[0].time == pytest.approx(7.4)
    assert len(skipped) == 1 and "3 of the 43 messages" in skipped[0]


@pytest.mark.parametrize("transport", ["ffmpeg", "compressed"])
def test_video_in_ros_messages(ros, tmp_path, transport):
    kind = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
    fields = "uint8[] data,int32 img_width,int32 img_height,string encoding"
    if not ros.ros1:
        fields = "int32 width,int32 height,string encoding,uint64 pts,uint8 flags,bool is_bigendian,uint8[] data"
    ros.store.register(get_types_from_msg(f"std_msgs/Header header,{fields}".replace(",", "\n"), kind))
    messages = [("/camera_info", 1, ros.info((128, 64), (50, 50, 64, 32)))]
    for n, packet in encoded("libx264", 12):
        data, header = np.frombuffer(packet, np.uint8), ros.header(7 + n)
        rest = (data, 128, 64, "h264_nvenc") if ros.ros1 else (128, 64, "h264;yuv420p;bgr8;bgr8", n, 0, False, data)
        compressed = ros.make("sensor_msgs/CompressedImage", header, "h264", data)
        messages += [
            (
                f"/image/{transport}",
                n + 1,
                ros.store.types[kind](header, *rest) if transport == "ffmpeg" else compressed,
            )
        ]
    bag = Bag.open(ros.write(tmp_path, messages))
    assert numbers_read(bag, bag.entries([])[8:], []) == [8, 9, 10, 11] and bag.camera().fx == 50


@pytest.mark.parametrize(
    ("encoding", "name", "fields", "cause"),
    [
        ("flatbuffer", "RawImage", {}, "encoded as flatbuffer"),
        ("protobuf", "Log", {}, r"no images in it. Its topics are /a \(.*Log\)"),
        ("json", "CompressedVideo", {"format": "h264"}, "not a standard .*CompressedVideo"),
        ("json", "CompressedVideo", {"format": "theora", "data": b"abc"}, "its format, 'theora', is not read"),
        ("json", "RawImage", {"encoding": "32FC1", "step": 4, "data": b"abcd"}, "its encoding, 32FC1"),
    ],
)
def test_what_is_refused_names_its_cause(tmp_path, encoding, name, fields, cause):
    with pytest.raises(InputError, match=cause):
        bag, skipped = Bag.open(write_mcap(tmp_path / "a.mcap", encoding, [("/a", name, 1, fields)])), []
        list(bag.read(bag.entries(skipped), skipped))
        raise InputError(*skipped)
