# The nodes' parameters, at their defaults. Copy this file and pass it as params_file:=FILE.
# Launch arguments that you set take precedence over it.

/**:
  ros__parameters:
    # Put before every TF frame name, so that none collides with a robot's own.
    frame_prefix: ego_pose/
    # A Kalibr camchain with cam0 on the wearer's left. When empty, a played recording's is used.
    calibration: ""
    # Raw images, or compressed ones under the same name with /compressed added.
    left_topic: left/image_raw
    right_topic: right/image_raw

/ego_pose/pose:
  ros__parameters:
    # A folder written by `ego-pose train`. When empty, the shipped model is used.
    model: ""
    # For the detector. Mapping waits for it, so on two cores the second is mostly free.
    threads: 2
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
