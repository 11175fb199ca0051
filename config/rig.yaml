# An example rig, as Kalibr writes it: two 170-degree fisheyes, 12 cm apart, wearer at the bottom
# of the images. It shows the format; use a calibration of your own cameras.
cam0:  # on the wearer's left
  camera_model: pinhole
  distortion_model: equidistant
  intrinsics: [293.9, 293.9, 435.5, 435.5]  # fx, fy, cx, cy
  distortion_coeffs: [0.0, 0.0, 0.0, 0.0]
  resolution: [872, 872]
cam1:
  camera_model: pinhole
  distortion_model: equidistant
  intrinsics: [293.9, 293.9, 435.5, 435.5]
  distortion_coeffs: [0.0, 0.0, 0.0, 0.0]
  resolution: [872, 872]
  T_cn_cnm1:  # cam1_from_cam0, metres
    - [1.0, 0.0, 0.0, -0.12]
    - [0.0, 1.0, 0.0, 0.0]
    - [0.0, 0.0, 1.0, 0.0]
    - [0.0, 0.0, 0.0, 1.0]
