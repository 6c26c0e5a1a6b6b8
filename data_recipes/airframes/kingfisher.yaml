# The Kingfisher of uzh-rpg/agile_flight, with Agilicious's propeller. Geles et al. do not publish their airframe.
mass: 0.75
inertia: [0.0025, 0.0021, 0.0043]
rotor_offset: [0.0775, 0.10]
motor_time_constant: 0.033
thrust_coefficient: 1.562522e-6
torque_to_thrust: 0.022
max_motor_thrust: 8.5
idle_speed: 150
drag_areas: [0.015, 0.015, 0.030]
propeller:
  radius: 0.06477
  blades: 3
  pitch_deg: 22.95
  twist_deg: -8
  chord: [0.017, 0.008]
  lift: 4.797
  drag: 4.169
max_thrust_command: 25  # our choice: the motors give 45, but the paper flies at about 2 g
max_body_rates: [10, 10, 4]
