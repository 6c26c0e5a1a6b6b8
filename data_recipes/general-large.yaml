# The main network of the bundled detector for pre-labelling: the data of `general`, and a pretrained ResNet-18.
random_gates: true
sources:
  composites:
    count: 100000
train:
  network: large
  crop: 192
