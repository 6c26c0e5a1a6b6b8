# The bundled general detector: random gate designs through random lenses, and no real gate.
# The bundled weights were trained with photographs as backgrounds: --set sources.composites.backgrounds=FOLDER
random_gates: true
sources:
  composites:
    count: 40000
train:
  network: compact
  weights: random
  crop: 160
  batch_size: 24
  learning_rate: 0.003
