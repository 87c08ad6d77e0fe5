_target_: networks.Perceptron
width: 128
outputs: ${data.classes}
optimizer:
  # The learning rate at the start.
  lr: 0.001
