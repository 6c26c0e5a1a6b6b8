# The paper's baseline that flies from state, with no reward for looking at the next gate.
steps: 400000000
ppo:
  actor: [state]
  critic: [state]
  conditions:
    rewards: {perception: 0}
