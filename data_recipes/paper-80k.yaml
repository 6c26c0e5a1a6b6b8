# The 80,000 images of Geles et al. (2024), section III-C, and their network. docs/scale.md has the costs.
#
# Three of the sources are your own files. Fill them in, in a copy of this file, or on the command line:
#
#   gateseg data generate paper-80k --out data/paper \
#     --set sources.realsense.inputs=bags/ \
#     --set sources.composites.backgrounds=imagenet/train \
#     --set sources.fpv.inputs=fpv_frames/
#
# `--set sources.fpv.count=0` leaves a source out, and `--count 2000` scales them all in proportion.
gates: square  # or your own gate file, from `gateseg init`
camera: fpv  # or your FPV camera's file, from `gateseg calibrate`
size: [640, 360]

sources:
  # RealSense frames, reprojected to `camera`. Frames without labels are stored, but not trained on.
  realsense:
    kind: recordings
    count: 25000
    needs: {inputs: "RealSense recordings, or other calibrated frames"}
    # inputs: [bags/]  # the calibration is read from each bag
    # track: track.yaml  # with the camera's mount, this labels each frame from the poses in its bag
    # mount: {position: [0.05, 0, 0.02], tilt_deg: 30}
    # sweep_deg: [25, 10, 0]  # turns frames at random, so that the narrow camera reaches the fisheye's edges

  # Motion-blurred flights through digital twins of the two bundled halls. Needs the `blender` extra.
  twins:
    count: 25000
    # venues: [my_hall.yaml]

  # Gates among photographs
  composites:
    count: 25000
    needs: {backgrounds: "a folder of photographs, such as ImageNet"}
    # backgrounds: imagenet/train

  # Frames from the FPV camera itself
  fpv:
    kind: recordings
    count: 5000
    needs: {inputs: "frames from the FPV camera"}
    # inputs: [{path: fpv_frames/, labels: fpv_labels.json}]  # a corners.csv in the folder is found by itself

train:
  network: swinv2-b
