import av
import numpy as np
import pytest

from gateseg.core.bundled import bundled
from gateseg.racing.policy.evaluate import score
from gateseg.racing.sim import episode
from gateseg.racing.sim.race import Race


def test_scores_are_table_ones():
    drones = np.zeros(3, episode.DRONE)
    drones["outcome"] = episode.FINISHED, episode.FINISHED, episode.HIT_GATE
    drones["passes"], drones["error_sum"] = (13, 13, 4), (1, 2, 3)
    drones["first_pass"], drones["last_pass"] = 1, (10, 13, 3)
    result = score(drones, Race.load("ellipse"))
    assert [result[key] for key in ("success_rate", "gate_error_m", "lap_time_s")] == pytest.approx([2 / 3, 0.2, 3.5])
    assert result["failures"]["hit_gate"] == 1


@pytest.mark.parametrize(("track", "slowest"), [("ellipse", 3.19), ("figure8", 5.1), ("glasses", 5.67), ("acyclic", 7)])
def test_the_bundled_policies_race(cli, track, slowest):
    result = cli("policy", "eval", "--track", track, "--episodes", 48, "--physics", "bem", "--json").json
    assert result["success_rate"] >= 0.95 and result["gate_error_m"] < 0.15 and result["lap_time_s"] < slowest
    assert bundled("policy")[track].stat().st_size < 1.5e6


def test_it_flies_by_sight_and_through_a_blink(cli):
    command = "policy", "eval", "--track", "ellipse", "--episodes", 48, "--json"
    assert cli(*command, "--blind").json["success_rate"] == 0
    assert cli(*command, "--blank", 0.2).json["success_rate"] >= 0.9
    assert cli(*command, "--blank", 2).json["success_rate"] < 0.5


def test_sensitivity_has_a_row_for_each_change(cli):
    result = cli("policy", "eval", "--track", "acyclic", "--episodes", 6, "--sensitivity", "--json").json
    rows = {row["change"]: row for row in result["sensitivity"]}
    assert len({result["gate_error_m"], *(row["gate_error_m"] for row in rows.values())}) == 14
    assert rows["gates moved up to 1 m"]["success_rate"] < 0.5 < result["success_rate"]
    assert rows["Flightmare's drag"]["gate_error_m"] > result["gate_error_m"]


def test_it_flies_another_airframe_tilt_and_delay_with_the_policys_own_command_limits(cli, tmp_path):
    def error(*options):
        return cli("policy", "eval", "--track", "acyclic", "--episodes", 6, "--json", *options).json["gate_error_m"]

    text, own = bundled("airframe")["kingfisher"].read_text(), error()
    (tmp_path / "limits.yaml").write_text(text.replace("[10, 10, 4]", "[5, 5, 2]"))
    (tmp_path / "draggy.yaml").write_text(text + "rotor_drag: [0.3, 0.3, 0.4]\n")
    assert error("--tilt", 30, "--airframe", tmp_path / "limits.yaml") == pytest.approx(own, rel=0.25)
    for options in ("--airframe", tmp_path / "draggy.yaml"), ("--tilt", 38), ("--video-delay", 0.09, 0.1):
        assert error(*options) > 1.4 * own


def test_it_writes_plots_and_a_video_and_keeps_them(cli, tmp_path):
    command = "policy", "eval", "--track", "acyclic", "--episodes", 16, "--sweep", "--out", tmp_path, "--json"
    result = cli(*command).json
    errors = [row["gate_error_m"] for row in result["sweep"]]
    assert [row["shift_m"] for row in result["sweep"]] == [0, 0.1, 0.2, 0.3, 0.4, 0.5] and errors[-1] > errors[0]
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == ["flight.mp4", "sweep.png", "trajectories.png"]
    with av.open(tmp_path / "flight.mp4") as video:
        assert video.streams.video[0].frames / 50 == pytest.approx(result["lap_time_s"], rel=0.2)
    assert cli(*command).code == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--track", "split-s"], "bundled only for"),
        (["--physics", "cfd"], "physics"),
        (["--video-delay", 30, 40], "in seconds"),
        (["--episodes", 0], "episodes"),
        (["--policy", bundled("model")["general"]], "not a gateseg policy"),
        (["--blind", "--detector", "general"], "only simulated masks"),
    ],
)
def test_bad_input_is_named(cli, options, cause):
    result = cli("policy", "eval", *options)
    assert result.code == 2 and cause in result.err
