# The paper's baseline whose critic sees no more than the actor.
steps: 400000000
ppo:
  actor: [mask, actions]
  critic: [mask, actions]
  conditions: {imperfect_detector: false}
