# Our reconstruction of the Glasses of Geles et al. 2024, whose layout is unpublished: two lenses and a bridge.
gate: square
gates:
  - {position: [0.0, -1.6, 1.5], yaw_deg: 0}
  - {position: [4.5, -3.0, 1.5], yaw_deg: 0}
  - {position: [7.5, 0.0, 1.5], yaw_deg: 90}
  - {position: [4.5, 3.0, 1.5], yaw_deg: 180}
  - {position: [0.0, 1.6, 1.5], yaw_deg: 180}
  - {position: [-4.5, 3.0, 1.5], yaw_deg: 180}
  - {position: [-7.5, 0.0, 1.5], yaw_deg: -90}
  - {position: [-4.5, -3.0, 1.5], yaw_deg: 0}
