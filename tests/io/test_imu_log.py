import numpy as np
import pytest

from gateseg import InputError
from gateseg.io.imu_log import read_imu

ROWS = np.column_stack([np.arange(50) / 200, np.random.default_rng(0).normal((0, 0, 0, 0, 0, 9.8), 1, (50, 6))])
PLAIN, DEG, G = "time,gyro_x,gyro_y,gyro_z,accel_x,accel_y,accel_z", 180 / np.pi, 1 / 9.80665


def table(tmp_path, header, rows=ROWS, separator=",", decimal="."):
    lines = [separator.join(f"{value:.8f}".replace(".", decimal) for value in row) for row in rows]
    (tmp_path / "imu.csv").write_text("\n".join([header, *lines[:9], "", *lines[9:]]), "utf-8")
    return tmp_path / "imu.csv"


def scaled(time=1, gyro=1, accel=1):
    return ROWS * [time, *[gyro] * 3, *[accel] * 3]


def axes(*patterns):
    return ",".join(pattern.format(axis) for pattern in patterns for axis in "xyz")


@pytest.mark.parametrize(
    ("header", "rows", "form"),
    [
        (PLAIN, ROWS, {}),
        ("", ROWS, {"separator": " "}),
        (f"Flight 3\n\n{PLAIN.upper().replace(',', ';')}", ROWS[::-1], {"separator": ";", "decimal": ","}),
        ("#timestamp [ns]," + axes("w_RS_S_{} [rad s^-1]", "a_RS_S_{} [m s^-2]"), scaled(1e9), {}),
        ("t," + axes("a{}", "g{}"), ROWS[:, [0, 4, 5, 6, 1, 2, 3]], {}),
        ("Time (ms)," + axes("Gyro {} (°/s)", "Acc {} (g)"), scaled(1e3, DEG, G), {}),
        (f"{PLAIN}\nus,deg/s,deg/s,deg/s,m/s²,m/s²,m/s²", scaled(1e6, DEG), {}),
        ("# timestamp " + axes("ang_vel_{}", "lin_acc_{}").replace(",", " "), ROWS, {"separator": " "}),
        ("%time," + axes("field.angular_velocity.{}", "field.linear_acceleration.{}"), ROWS, {}),
        (
            "time (us), "
            + ", ".join(f"{n}[{a}] ({u})" for n, u in (("gyroADC", "deg/s"), ("accSmooth", "g")) for a in range(3)),
            scaled(1e6, DEG, G),
            {},
        ),
    ],
)
def test_tables_as_people_save_them_read_alike(tmp_path, header, rows, form):
    assert read_imu(table(tmp_path, header, rows, **form)) == pytest.approx(ROWS, abs=1e-6)


@pytest.mark.parametrize(
    ("header", "rows", "cause"),
    [
        (PLAIN, scaled(gyro=DEG), "degrees a second"),
        (PLAIN, scaled(accel=G), "it is in g"),
        (PLAIN, ROWS - [0, 0, 0, 0, 0, 0, 9.8], "gravity was taken out"),
        (PLAIN, scaled(accel=208), "raw counts"),
        (PLAIN, scaled(time=1e3), "not timed in seconds"),
        (PLAIN, scaled(time=0), "only 1 different times"),
        (PLAIN, scaled(gyro=0), "gyro's readings never change"),
        (PLAIN, ROWS[:2], "fewer than 3"),
        ("", ROWS[:, [0, 4, 5, 6, 1, 2, 3]], "swapped"),
        ("time,x,y,z,roll,pitch,yaw", ROWS, "cannot tell which column is gyro_x"),
        ("a,b,c,d,e,f,g", ROWS, "cannot tell which column is time"),
        (PLAIN, [], "no IMU samples"),
    ],
)
def test_a_bad_log_gets_its_cause(tmp_path, header, rows, cause):
    with pytest.raises(InputError, match=f"imu.csv: .*{cause}"):
        read_imu(table(tmp_path, header, rows))
