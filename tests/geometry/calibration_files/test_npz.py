import io
import zipfile

import numpy as np
import pytest

from gateseg import Camera, InputError

K, D = np.array([[400.0, 0, 330], [0, 401, 235], [0, 0, 1]]), np.array([[-0.2, 0.07, 0, 0, 0.01]])
PINHOLE = Camera("pinhole", 640, 480, 400, 401, 330, 235, distortion=D[0])


class Trap:
    def __reduce__(self):
        return pytest.fail, ("it was unpickled",)


@pytest.fixture
def saved(tmp_path):
    def saved(*unnamed, **arrays):
        np.savez_compressed(tmp_path / "calib.npz", *unnamed, **arrays)
        return tmp_path / "calib.npz"

    return saved


@pytest.mark.parametrize(
    "names", [("mtx", "dist"), ("camera_matrix", "dist_coeffs"), ("cameraMatrix", "distCoeffs"), ("K", "D")]
)
def test_the_usual_names_are_read_and_other_arrays_are_left_alone(saved, names):
    others = {"ret": 0.3, "rvecs": np.array([Trap()]), "mapx": np.zeros((480, 640)), "newcameramtx": K / 2}
    path = saved(**others, **dict(zip(names, (K, D.T), strict=True)))
    assert Camera.load(path, size=(640, 480)) == PINHOLE
    with pytest.raises(InputError, match="no image size"):
        Camera.load(path)


@pytest.mark.parametrize(
    "size",
    [{"image_size": (640, 480)}, {"img_size": (480, 640)}, {"shape": (480, 640, 3)}, {"width": 640, "height": 480}],
)
def test_a_size_is_read_in_either_order(saved, size):
    assert Camera.load(saved(mtx=K, dist=D, **size)) == PINHOLE


def test_unnamed_stereo_and_fisheye_archives(saved):
    assert Camera.load(saved(K, D), size=(640, 480)) == PINHOLE
    assert Camera.load(saved(0.3, K, D, np.ones((3, 3, 1))), size=(640, 480)) == PINHOLE
    assert Camera.load(saved(M1=2 * K, D1=0 * D, M2=K, D2=D), "2", size=(640, 480)) == PINHOLE
    stereo = saved(mtx_left=K * [[2], [2], [1]], dist_left=0 * D, mtx_right=K, dist_right=D, image_size=(640, 480))
    assert Camera.load(stereo, "right") == PINHOLE
    assert Camera.load(saved(K=K, D=np.full(4, 0.01), DIM=(640, 480))).model == "equidistant"
    assert (
        Camera.load(saved(K=K, D=np.full(4, 0.01), distortion_model="fisheye"), size=(640, 480)).model == "equidistant"
    )


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"mtx": np.array([Trap()]), "dist": D}, "'mtx' is pickled"),
        ({"calibration": np.array({"mtx": Trap()})}, "'calibration' is pickled"),
        ({"mtx": K, "dist": np.zeros(10**6)}, "'dist' is larger than the limit"),
        ({"a": K, "b": D}, r"none of its arrays \(a, b\)"),
        ({"mtx": K}, "no distortion coefficients"),
        ({"mtx": K[:2], "dist": D}, "has 6 numbers"),
        ({"mtx": K.T, "dist": D}, "transposed"),
        ({"K": K, "D": np.full(4, 0.01)}, "fit two lens models"),
        ({"mtx": K, "dist": D, "size": (9, 6)}, "no image size"),
    ],
)
def test_a_wrong_archive_names_its_fault(saved, arrays, cause):
    with pytest.raises(InputError, match=f"calib.npz: .*{cause}"):
        Camera.load(saved(**arrays))


def test_a_damaged_archive_is_refused(saved):
    path, header = saved(mtx=K, dist=D), io.BytesIO()
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="damaged"):
        Camera.load(path)
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)})
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mtx.npy", header.getvalue())
    with pytest.raises(InputError, match="larger than the limit"):
        Camera.load(path)
