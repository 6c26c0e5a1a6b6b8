# The bundled general detector: random gate designs through random lenses, and no real gate.
# The bundled weights were trained with photographs:
#   --set sources.composites.backgrounds=FOLDER --set sources.composites.rooms=FOLDER
random_gates: true
sources:
  composites:
    count: 100000
train:
  network: compact
  weights: random
  crop: 192
  batch_size: 32
  learning_rate: 0.006
