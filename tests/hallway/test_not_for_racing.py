import pytest

from gateseg import InputError, Pilot


def test_a_pilot_refuses_a_hallway_model(colour_model, policy_file):
    with pytest.raises(InputError, match="the task 'hallway'"):
        Pilot(colour_model, policy_file)
