# The Split-S track. Positions: uzh-rpg/rpg_time_optimal. Yaws: FSC-Lab/TOGT-Planner. The gate design is ours.
gate: {opening: 1.5, border: 0.05, depth: 0.05, frame: tube, support: none}
start: [-5.0, 4.5, 1.2]
gates:
  - {position: [-1.1, -1.6, 3.6], yaw_deg: 0}
  - {position: [9.2, 6.6, 1.0], yaw_deg: -20}
  - {position: [9.2, -4.0, 1.2], yaw_deg: -130}
  - {position: [-4.5, -6.0, 3.5], yaw_deg: 180}
  - {position: [-4.5, -6.0, 0.8], yaw_deg: 0}
  - {position: [4.75, -0.9, 1.2], yaw_deg: 70}
  - {position: [-2.8, 6.8, 1.2], yaw_deg: 200}
