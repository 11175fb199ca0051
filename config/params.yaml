# The nodes' parameters, at their defaults. Copy this file and pass it as params_file:=FILE.
# Launch arguments that you set take precedence over it.

/**:
  ros__parameters:
    # Put before every TF frame name, so that none collides with a robot's own.
    frame_prefix: ego_pose/
    # A file, or a list of files. When empty: a played recording's, or the drivers' CameraInfo and TF.
    calibration: ""
    # The side of the wearer that those files' first camera is on: left or right.
    cam0: left
    # Raw images, or compressed ones under the same name with /compressed added.
    left_topic: left/image_raw
    right_topic: right/image_raw

/ego_pose/pose:
  ros__parameters:
    # A shipped model's name, or a folder written by `ego-pose train`. When empty, the default.
    model: ""
    # For the detector. 0 takes two, or one on a computer with only two cores.
    threads: 0
    # auto takes a GPU where ONNX Runtime has a provider for one; cpu never does.
    device: auto

/ego_pose/mapping:
  ros__parameters:
    # Where the body masks come from: detector, or sam for segment-anything.
    segmenter: detector
    # An official checkpoint file, or facebook/sam-vit-base, -large or -huge on Hugging Face.
    sam_weights: facebook/sam-vit-base
    # The save_map service writes here, and nowhere else.
    map_folder: ~/ego_pose_maps

/ego_pose/camera:
  ros__parameters:
    # What to ask of a USB camera, like 1280x480. When empty, the calibration's size.
    camera_size: ""
    # When 0, the camera's own rate.
    camera_fps: 0
    # mjpeg, yuyv422 or another of FFmpeg's names. When empty, mjpeg if the camera has it.
    camera_format: ""
