# twostream run quickstart
#
# Six classes of moving squares, generated as video files; nothing is downloaded. Red and green
# differ only in colour, and the four white classes only in direction. So RGB alone cannot beat
# about 0.5, nor flow alone about 0.83, and only their fusion tells all six apart.

data:
  generate: {train_clips: 100, test_clips: 50}
  short_side: null

model:
  rgb: {backbone: test_resnet, weights: scratch, size: 32}
  flow: {backbone: test_resnet, weights: scratch, size: 32, unit: 1, subtract_mean: false}
  width: 32

train:
  epochs: 8
  lr: 3e-3
  precision: float32
  augment: {scale: [1, 1]}
  validation: {positions: 1, scale: 1}

sweep:
  trials: 10
  views: 1

evaluate: {positions: 1, scale: 1}
