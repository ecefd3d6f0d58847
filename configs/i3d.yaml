# twostream run i3d data.videos=VIDEOS [data.splits=LISTS]
#
# Two-stream I3D (Carreira and Zisserman 2017): Inception-v1, inflated from its ImageNet weights,
# on 64 frames and on 64 flow fields. The streams train apart and their predictions are averaged.
# The paper's top-1 on UCF101 / HMDB51, not ours, and with Kinetics pretraining: 97.9 / 80.2.
# This recipe has not been run at full size.
#
# Without a route to torchvision's weights, set model.rgb.weights and model.flow.weights to a copy
# of its GoogLeNet file.

data: {fps: 25}

model:
  rgb: {backbone: i3d, length: 64, dropout: 0.5}
  flow: {backbone: i3d, length: 64, dropout: 0.5, bound: 20, unit: 20, subtract_mean: false}
  fusion: mean

train:
  optimiser: sgd
  epochs: 60
  batch_size: 64
  lr: 1e-2
  weight_decay: 1e-4
  augment: {flip: true, scale: [0.875, 0.875]}  # 224 pixels out of 256
  validation: {positions: 1}

evaluate: {positions: 4}
