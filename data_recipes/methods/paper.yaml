# Geles et al. 2024 as published: asymmetric PPO from pixels, with a shared CNN. Every setting left out is Table III's.
steps: 400000000
ppo:
  actor: [mask, actions]
  critic: [mask, actions, state]
  conditions: {imperfect_detector: false}
