# twostream run squares-published [seed=N data.generate.seed=N]
#
# The published moving-squares experiment: flow by block matching, a logistic regression on
# hand-made features in each stream, and the mean of their probabilities. Nothing is downloaded.
# The published top-1 over five seeds, not ours: RGB 0.49 to 0.54, flow 0.82 to 0.87, averaged
# 0.997 to 1.0. docs/results.md has ours.

data:
  generate: {train_clips: 125, test_clips: 50, equal_luma: false}  # 100 to train, 25 to validate
  short_side: null

flow: {method: block}

model:
  rgb: {backbone: grid, weights: scratch, size: 32}
  flow: {backbone: grid, weights: scratch, size: 32, unit: 1, subtract_mean: false}
  fusion: mean
  width: 32

train:
  epochs: 15
  batch_size: 50
  lr: 0.03
  precision: float32
  augment: {scale: [1, 1]}
  validation: {positions: 1, scale: 1}

sweep: {views: 1}

evaluate: {positions: 1, scale: 1}
