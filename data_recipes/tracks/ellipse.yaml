# Our reconstruction of the Ellipse of Geles et al. 2024, whose layout is unpublished.
gate: square
gates:
  - {position: [0.0, -3.0, 1.5], yaw_deg: 0}
  - {position: [4.2, 0.0, 1.5], yaw_deg: 90}
  - {position: [0.0, 3.0, 1.5], yaw_deg: 180}
  - {position: [-4.2, 0.0, 1.5], yaw_deg: -90}
