import importlib.util
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from gateseg.core.errors import InputError
from gateseg.data.store import Dataset
from gateseg.gates.sources.footage import Footage
from gateseg.gates.sources.pose_labels import Mount
from gateseg.geometry.calibration_files.camera_yaml import save_camera
from gateseg.geometry.camera import Camera
from gateseg.geometry.tracks import Track
from gateseg.io.images import save_image
from gateseg.io.pose_log import read_pose_file, read_pose_topic
from gateseg.render.scene import Scene, material
from gateseg.render.textures.atlas import Atlas

HALF = math.sqrt(0.5)
T0 = 1403636579
# One second in which the body goes from (1, 2, 3) to (3, 2, 3) and turns 90 degrees to the left
LOGS = {
    "tum": f"# ground truth\n# timestamp tx ty tz qx qy qz qw\n{T0} 1 2 3 0 0 0 1\n{T0 + 1} 3 2 3 0 0 {HALF} {HALF}\n",
    "unsorted, no header": f"{T0 + 1}\t3\t2\t3\t0\t0\t{-HALF}\t{-HALF}\n{T0}\t1\t2\t3\t0\t0\t0\t1\n",
    "euroc": "#timestamp [ns], p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z [], "
    f"v_RS_R_x [m s^-1]\n{T0}000000000,1,2,3,1,0,0,0,9\n{T0 + 1}000000000,3,2,3,{HALF},0,0,{HALF},9\n",
    "uzh": f"# id timestamp tx ty tz qx qy qz qw\n0 {T0} 1 2 3 0 0 0 1\n1 {T0 + 1} 3 2 3 0 0 {HALF} {HALF}\n",
    "tii": "elapsed_time,timestamp,img_filename,accel_x,drone_x,drone_y,drone_z,drone_roll,drone_pitch,drone_yaw\n"
    f"0,{T0}000000,a.jpg,9,1,2,3,0,0,0\n1,{T0 + 1}000000,b.jpg,9,3,2,3,0,0,{math.pi / 2}\n",
    "tii with its matrix, by columns, and angles that were interpolated across a wrap": "timestamp,"
    f"drone_x,drone_y,drone_z,drone_roll,drone_pitch,drone_yaw,{','.join(f'drone_rot[{n}]' for n in range(9))}\n"
    f"{T0}000000,1,2,3,0,0,2,1,0,0,0,1,0,0,0,1\n{T0}500000,1,2,3,0,0,0{',nan' * 9}\n"
    f"{T0 + 1}000000,3,2,3,0,0,-1,0,1,0,-1,0,0,0,0,1\n",
    "spreadsheet": "Flight 3\nTime (s);X (mm);Y (mm);Z (mm);Yaw (deg);Pitch (deg);Roll (deg)\n"
    f"{T0},0;1000;2000;3000;0;0;0\n{T0},5;;;;;;\n{T0 + 1},0;3000;2000;3000;90,0;0;0\n",
    "units below": f"t,x,y,z,yaw,pitch,roll\ns,cm,cm,cm,deg,deg,deg\n"
    f"{T0},100,200,300,0,0,0\n{T0 + 1},300,200,300,90,0,0",
    "rostopic": "%time,field.header.stamp,"
    + ",".join([f"field.pose.position.{a}" for a in "xyz"] + [f"field.pose.orientation.{a}" for a in "xyzw"])
    + f"\n5,{T0}000000000,1,2,3,0,0,0,1\n6,{T0 + 1}000000000,3,2,3,0,0,{HALF},{HALF}\n",
}


def assert_quarter_way(log):
    positions, attitudes = log.at(np.array([T0 + 0.25]))
    assert positions[0] == pytest.approx([1.5, 2, 3], abs=1e-5)
    assert attitudes.as_rotvec()[0] == pytest.approx([0, 0, math.pi / 8], abs=1e-5)


@pytest.mark.parametrize("layout", LOGS)
def test_log_layouts(tmp_path, layout):
    (tmp_path / "log.csv").write_text(LOGS[layout])
    assert_quarter_way(read_pose_file(tmp_path / "log.csv"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 0 0 0 1 1 2 3\n1 0 0 0 1 1 2 3\n", "length 3.87"),
        ("0 1 2 3 0 0 0\n1 1 2 3 0 0 0\n", "cannot tell which column"),
        ("t,x,y,z,q0,q1,q2,q3\n0,1,2,3,1,0,0,0\n", "which column is qx"),
        ("t,x,y,z,yaw,pitch,roll\n0,1,2,3,90,0,0\n1,1,2,3,90,0,0\n", "too large for radians"),
        ("0 1 2 3 0 0 0 1\n1 1 2 x 0 0 0 1\n", "line 2: 'x'"),
        (f"t,x,y,z,{','.join(f'drone_rot[{n}]' for n in range(9))}\n0,1,2,3{',1' * 9}\n", "no rotation"),
        ("0 1 2 3 0 0 0 1\n", "fewer than 2"),
        ('t,x_mm,y_mm,z_mm,yaw,pitch,roll\n0,990,0,0,0.5,0,0\n1,"12,250",0,0,0.5,0,0\n', "line 3: 12,250 could be"),
        ("0 1000 2000 0 0 0 0 1\n0.01 1030 2040 0 0 0 0 1\n", "moves at 5,000 m/s"),
        ("".join(f"{n // 5} {n} 2 3 0 0 0 1\n" for n in range(10)), "10 poses have only 2 different times"),
    ],
)
def test_a_doubtful_log_is_refused(tmp_path, text, message):
    (tmp_path / "log.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_pose_file(tmp_path / "log.txt")


def test_odometry_and_transforms(ros, tmp_path):
    messages, make, spread = [], ros.make, np.zeros(36)
    for t, p, q in (T0, (1, 2, 3), (0, 0, 0, 1)), (T0 + 1, (3, 2, 3), (0, 0, HALF, HALF)):
        turn, still = make("geometry_msgs/Quaternion", *q), make("geometry_msgs/Vector3", 0, 0, 0)
        pose = make("geometry_msgs/Pose", make("geometry_msgs/Point", *p), turn)
        twist = make("geometry_msgs/TwistWithCovariance", make("geometry_msgs/Twist", still, still), spread)
        pose = make("geometry_msgs/PoseWithCovariance", pose, spread)
        moves = {"wand": still, "drone": make("geometry_msgs/Vector3", *p)}
        transforms = [
            make("geometry_msgs/TransformStamped", ros.header(t), name, make("geometry_msgs/Transform", move, turn))
            for name, move in moves.items()
        ]
        messages += [("/odom", t, make("nav_msgs/Odometry", ros.header(t), "base", pose, twist))]
        messages += [("/tf", t, make("tf2_msgs/TFMessage", transforms))]
    path = ros.write(tmp_path, messages)
    assert_quarter_way(read_pose_topic(path, "odom"))
    assert_quarter_way(read_pose_topic(path, "/tf:drone"))
    for topic, choices in (None, "/odom, /tf"), ("/tf", "/tf:wand, /tf:drone"):
        with pytest.raises(InputError, match=choices):
            read_pose_topic(path, topic)


def test_mounts(tmp_path):
    tilted = Mount.model_validate("0.1,0,0.2,30").pose
    assert tilted.apply(np.array([0, 0, 1])) == pytest.approx([0.1 + 0.75**0.5, 0, 0.7])
    assert Mount.model_validate("optical").pose.rotation == pytest.approx(np.eye(3))
    (tmp_path / "k.yaml").write_text("cam0: {T_cam_imu: [[0,-1,0,0], [0,0,-1,0.2], [1,0,0,-0.1], [0,0,0,1]]}")
    kalibr = Mount.model_validate(str(tmp_path / "k.yaml"))
    assert (*kalibr.position, kalibr.tilt_deg, kalibr.yaw_deg, kalibr.roll_deg) == pytest.approx((0.1, 0, 0.2, 0, 0, 0))


def test_labels_by_hand_with_an_offset_a_gap_and_no_gate(tmp_path, cli):
    for second in 0.05, 0.5, 1.05, 9.0:
        save_image(tmp_path / "frames" / f"{second:.3f}.png", np.zeros((100, 200, 3), np.uint8))
    save_camera(Camera("pinhole", 200, 100, 100, 100, 100, 50), tmp_path / "camera.yaml")
    (tmp_path / "track.yaml").write_text("gate: square\ngates: [{position: [4.05, 0, 1.5]}]")
    (tmp_path / "log.txt").write_text(
        "10 0 0 1.5 0 0 0 1\n10.1 1 0 1.5 0 0 0 1\n11 0 0 1 0 0 1 0\n11.1 0 0 1 0 0 1 0\n"
    )
    command = ["data", "import", tmp_path / "frames", "--out", tmp_path / "out", "--camera", tmp_path / "camera.yaml"]
    command += ["--track", tmp_path / "track.yaml", "--poses", tmp_path / "log.txt", "--no-refine"]
    assert "need the mount" in cli(*command).err
    assert "frames run from 0.050 to 9.000 s, and poses from 10.000" in cli(*command, "--mount", "0.5,0,0,0").err
    result = cli(*command, "--mount", "0.5,0,0,0", "--time-offset", 10, "--json").json
    assert (result["labelled"], result["negative"], result["unlabelled"]) == (1, 1, 2)
    # The camera is at x = 1, so the front of the 1.5 m opening is 3 m away: 25 px to each side.
    corners = Dataset(tmp_path / "out")[0].labels.corners
    assert corners == pytest.approx(np.array([[[75, 25], [125, 25], [125, 75], [75, 75]]]), abs=1e-3)


def test_kalibrs_time_shift_adds_to_the_offset(tmp_path):
    save_image(tmp_path / "frames" / "1.000.png", np.zeros((100, 200, 3), np.uint8))
    (tmp_path / "log.txt").write_text("10.9 0 0 1.5 0 0 0 1\n11 1 0 1.5 0 0 0 1\n")
    (tmp_path / "k.yaml").write_text(
        "cam0: {T_cam_imu: [[0,-1,0,0], [0,0,-1,0], [1,0,0,0], [0,0,0,1]], timeshift_cam_imu: -0.03}"
    )
    inputs = {"path": tmp_path / "frames", "poses": tmp_path / "log.txt", "mount": str(tmp_path / "k.yaml")}
    (take,) = Footage(**inputs, camera="fpv", track="figure8", time_offset=10, refine=False).inventory.refs
    assert take.labeller.pose.position == pytest.approx([0.7, 0, 1.5])  # Kalibr's t_imu = t_cam + shift


@pytest.fixture(scope="module")
def flight_bag():
    spec = importlib.util.spec_from_file_location("flight_bag", Path(__file__).parents[3] / "benchmarks/flight_bag.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.FRAME_RATE = 3  # a whole lap in few frames
    return module


def test_a_rendered_flight_is_labelled_within_a_pixel(flight_bag, tmp_path):
    track = Track.load("figure8")
    scene, flight = flight_bag.hall(track), flight_bag.Flight(track, 7, flight_bag.CAMERA, readout=0.02)
    flight_bag.write_bag(tmp_path / "flight.bag", scene, flight, 16)
    figures = flight_bag.check(tmp_path / "flight.bag", track, scene, flight)
    assert figures["frames_with_another_gate_count"] == 0
    assert figures["corner_max_px"] < 0.2 and figures["edge_max_px"] < 1


def test_reprojected_pose_labels_lie_on_the_edge_in_the_picture(flight_bag, tmp_path, cli):
    """A bright sheet of a gate on black is half bright exactly on its edge, whatever the blur.

    Gates are red, green or blue, so that one which peeps out from behind another's edge does not move it.
    """
    track = Track.load("figure8")
    track = track.model_copy(update={"gate": track.gate.model_copy(update={"depth": 0.001, "support": "none"})})
    (tmp_path / "track.json").write_text(track.model_dump_json())
    scene = Scene(Atlas())
    for number, gate in enumerate(track.placed()):
        scene.add(gate.faces()[:2], material(tint=np.eye(3)[number % 3], emissive=True))
    flight = flight_bag.Flight(track, 7, replace(flight_bag.CAMERA, distortion=(-0.2, 0.05, 0.002, 0, 0)), 0.02)
    flight_bag.write_bag(tmp_path / "flight.bag", scene, flight, 12)
    options = "--track", tmp_path / "track.json", "--mount", ",".join(map(str, flight_bag.MOUNT)), "--readout", 0.02
    options += "--to-camera", "fpv", "--rotation", "20,5,10", "--no-refine"
    assert cli("data", "import", tmp_path / "flight.bag", "--out", tmp_path / "out", *options).code == 0
    misses, steps = [], np.linspace(-4, 4, 81)
    for sample in Dataset(tmp_path / "out"):
        edges, corners = sample.labels.edges, sample.labels.corners.reshape(-1, 2)
        points, normals = edges[1:-1], (edges[2:] - edges[:-2])[:, ::-1] * [1, -1]
        clear = np.isfinite(normals[:, 0] + points[:, 0])
        clear &= ~(np.linalg.norm(points[:, None] - corners, axis=-1) < 8).any(1)
        normals = normals[clear] / np.linalg.norm(normals[clear], axis=1, keepdims=True)
        across = (points[clear, None] + normals[:, None] * steps[:, None]).T[::-1]
        for channel in np.moveaxis(sample.image / 255, 2, 0):
            levels = map_coordinates(channel, across, order=1)
            whole = (np.abs(levels[0] - levels[-1]) > 0.95) & map_coordinates(sample.valid, across, order=0).all(0)
            misses += (8 * np.abs(levels.mean(0) - 0.5))[whole].tolist()
    print(f"{len(misses)} points: mean {np.mean(misses):.2f} px, at most {max(misses):.2f} px")
    assert len(misses) > 500 and np.mean(misses) < 0.3 and max(misses) < 1
