# `default`, with a drone, camera and track that differ from their files by as much as real ones may.
# It has not been trained to the end: its ranges cover `policy eval --sensitivity`, and its budget is a guess.
minutes: 55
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
    standing_share: 0.4
    misses_crash: true
    seconds: 6
    gate_shift: 0.8
    gate_turn_deg: 18
    mismatch: &mismatch
      betaflight_share: 0.5
      rate_gain: [0.55, 2]
      integral: [0.5, 1.5]
      derivative: [0.7, 1.4]
      feedforward: [0, 1.3]
      smoothing: [0.5, 3]
      motor_lag: [0.6, 1.9]
      thrust: [0.85, 1.1]
      thrust_curve: [-0.1, 0.1]
      sag: [0, 0.25]
      rotor_drag: [0, 0.35]
      camera_tilt_deg: [-6.5, 6.5]
      camera_roll_deg: [-2, 2]
      camera_yaw_deg: [-2, 2]
      camera_offset: [-0.04, 0.04]
      focal_length: [0.96, 1.04]
      video_delay: [-0.01, 0.03]
      command_delay: [0, 0.01]
student:
  share: 0.83
  drones: 112
  rollout: 14
  learning_rate: [0.0035, 0.00002]
  conditions:
    buffer_share: 0.15
    buffer_spread: 0.33
    standing_share: 0.4
    misses_crash: true
    seconds: 8
    gate_shift: 0.8
    gate_turn_deg: 18
    mismatch: *mismatch
    moved_segments: [0, 0.15]
    blank_seconds: [0, 0.3]
