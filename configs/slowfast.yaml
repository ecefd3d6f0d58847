# twostream run slowfast data.videos=VIDEOS [data.splits=LISTS]
#
# SlowFast 4x16 on ResNet-50 (Feichtenhofer et al. 2019): a wide path on 4 frames and a thin one
# on 32. It uses no flow, so on the same store and split it shows whether the flow was worth
# computing. It starts from scratch, as in the paper, whose figures are for Kinetics.
# This recipe has not been run at full size.

model:
  rgb: {backbone: slowfast, weights: scratch, length: 32, stride: 2, dropout: 0.5}
  flow: null

train:
  optimiser: sgd
  epochs: 196
  batch_size: 64
  lr: 0.1
  weight_decay: 1e-4
  warmup: 0.17
  clip_norm: 10
  augment: {flip: true, scale: [0.7, 0.875]}
  validation: {positions: 1}

evaluate: {positions: 10, crops: 3, scale: 1}
