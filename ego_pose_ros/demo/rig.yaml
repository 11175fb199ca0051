cam0:
  camera_model: pinhole
  distortion_model: equidistant
  intrinsics: [168.0, 168.0, 255.5, 255.5]
  distortion_coeffs: [-0.012, 0.0, 0.0, 0.0]
  resolution: [512, 512]
cam1:
  camera_model: pinhole
  distortion_model: equidistant
  intrinsics: [168.0, 168.0, 255.5, 255.5]
  distortion_coeffs: [-0.012, 0.0, 0.0, 0.0]
  resolution: [512, 512]
  T_cn_cnm1:
  - [1.0, 0.0, 0.0, -0.11]
  - [0.0, 1.0, 0.0, 0.0]
  - [0.0, 0.0, 1.0, 0.0]
  - [0.0, 0.0, 0.0, 1.0]
