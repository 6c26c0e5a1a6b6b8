# The level camera that the bundled hallway model flies by, in Kalibr's layout: a fisheye of 130 by 102 degrees.
cam0:
  camera_model: ds
  intrinsics: [0.0, 0.5, 251.0, 251.0, 319.5, 239.5]  # xi, alpha, fx, fy, cx, cy
  distortion_model: none
  distortion_coeffs: []
  resolution: [640, 480]
