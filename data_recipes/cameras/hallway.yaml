# The level camera that the bundled hallway model flies by: a pinhole, 100 degrees across, in Kalibr's layout.
cam0:
  camera_model: pinhole
  intrinsics: [268.5, 268.5, 319.5, 239.5]  # fx, fy, cx, cy
  distortion_model: none
  distortion_coeffs: []
  resolution: [640, 480]
