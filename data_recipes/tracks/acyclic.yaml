# Our reconstruction of the start-to-finish track of Geles et al. 2024, whose layout is unpublished.
gate: square
cyclic: false
gates:
  - {position: [-10.0, -3.0, 1.5], yaw_deg: 0}
  - {position: [-4.0, -4.5, 2.0], yaw_deg: 0}
  - {position: [2.0, -2.5, 2.6], yaw_deg: 10}
  - {position: [8.0, -3.0, 1.8], yaw_deg: 20}
  - {position: [11.0, 1.5, 1.5], yaw_deg: 100}
  - {position: [6.5, 5.0, 2.0], yaw_deg: 175}
  - {position: [0.0, 4.0, 1.5], yaw_deg: 185}
