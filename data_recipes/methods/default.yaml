# PPO trains a teacher on privileged state. DAgger then distils it into a small recurrent student that sees only masks.
minutes: 15
ppo:
  actor: [privileged]
  critic: [privileged]
  hidden: [96, 96]
  drones: 512
  rollout: 32
  epochs: 2
  minibatches: 8
  optimizer: muon
  learning_rate: [0.003, 0.0001]
  discount: 0.98
  gae_lambda: 0.9
  entropy: 0.001
  noise: [0.3, 0.06]
  conditions:
    rewards:
      perception: 0.05
      perception_speed: 3
      lining_up: 4
      smoothness: 0.02
      passing: 4
      body_rates: 0.001
      speeding: 0.02
      speed_limit: 11.5
    run_up_share: 0.4
    buffer_share: 0.6
    buffer_spread: 0.33
    misses_crash: true
    seconds: 6
    gate_shift: 0.15
student:
  share: 0.83
  drones: 112
  rollout: 14
  learning_rate: [0.0035, 0.00002]
  conditions:
    buffer_share: 0.15
    buffer_spread: 0.33
    misses_crash: true
    seconds: 8
    gate_shift: 0.1
    moved_segments: [0, 0.15]
    blank_seconds: [0, 0.3]
