"""The task of racing from the gates' masks: the simulator, the policy and the pilot."""
