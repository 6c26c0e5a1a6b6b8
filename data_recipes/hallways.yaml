# Random hallways, for `gateseg hallway train` (Sadeghi and Levine's CAD2RL). No photograph goes into them.
camera: hallway
size: [128, 96]
sources:
  hallways:
    count: 200000  # at most, in each round: generation stops after a fifth of the round's time
    renderer: raycast  # or blender, which path-traces every frame
train:
  network: compact  # or the paper's vgg16-dilated, with both sizes at 320
  size: [128, 96]
  minutes: 58
