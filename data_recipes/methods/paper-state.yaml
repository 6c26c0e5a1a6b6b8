# The paper's baseline that flies from the simulator's state.
steps: 400000000
ppo:
  actor: [state]
  critic: [state]
