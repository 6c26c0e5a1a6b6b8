import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from gateseg import InputError


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("track", ["figure8", "acyclic"])
def test_gymnasiums_checker_passes(track):
    check_env(gymnasium.make("gateseg/Race-v0", track=track).unwrapped)


def test_it_is_registered_whichever_is_imported_first():
    check = "gymnasium.spec('gateseg/Race-v0')"
    for imports in (
        "import gymnasium, gateseg",
        "import gateseg, sys; assert 'numpy' not in sys.modules; import gymnasium",
    ):
        subprocess.run([sys.executable, "-c", f"{imports}; {check}"], check=True)


def test_stable_baselines3_trains_on_it_unchanged():
    from stable_baselines3 import PPO

    env = gymnasium.make("gateseg/Race-v0", observations=["mask", "actions"])
    model = PPO("MultiInputPolicy", env, n_steps=64, n_epochs=1, seed=0, device="cpu")
    before = model.policy.features_extractor.extractors["mask"].cnn[0].weight.clone()
    model.learn(128)
    assert (model.policy.features_extractor.extractors["mask"].cnn[0].weight != before).any()


def run(env, seed):
    env.action_space.seed(0)
    seen = [env.reset(seed=seed)[0]]
    steps = [env.step(env.action_space.sample() * [1, 0.1, 0.1, 1]) for _ in range(160)]
    return seen + [step[0] for step in steps], *(np.array([step[i] for step in steps]) for i in (1, 2, 3))


def test_the_vector_environment_repeats_with_a_seed_and_restarts_ended_flights():
    env = gymnasium.make_vec("gateseg/Race-v0", 32, track="ellipse", seconds=3)
    seen, rewards, terminated, truncated = run(env, 1)
    assert all(observation in env.observation_space for observation in seen)
    assert terminated.any() and truncated.any() and not (terminated & truncated).any()
    after = (terminated | truncated)[:-1]
    assert (rewards[terminated] < -3).all() and not rewards[1:][after].any() and not terminated[1:][after].any()
    assert (run(env, 1)[0][-1]["mask"] == seen[-1]["mask"]).all()
    assert (run(env, 2)[0][-1]["mask"] != seen[-1]["mask"]).any()


def test_bad_options_and_actions_are_named():
    with pytest.raises(InputError, match="physics"):
        gymnasium.make("gateseg/Race-v0", phisics="bem")
    with pytest.raises(InputError, match="mask"):
        gymnasium.make("gateseg/Race-v0", observations=["masks"])
    env = gymnasium.make_vec("gateseg/Race-v0", 2)
    env.reset()
    for actions in np.zeros((3, 4)), np.full((2, 4), np.nan):
        with pytest.raises(InputError, match="four finite numbers"):
            env.step(actions)
