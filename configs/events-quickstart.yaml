# twostream run events-quickstart
#
# `events` on generated recordings of a square, with nothing to download. Its colour marks some
# events, and its direction the others.

data: {events: true, generate: {}, fps: 25, short_side: null}

flow: {method: tvl1-fast}

model:
  rgb: {backbone: grid, weights: scratch, size: 16}
  flow: {backbone: grid, weights: scratch, size: 16, length: 1, stride: 2, subtract_mean: false}

events: {folds: 2, window: 32, width: 32, layers: 3, dropout: 0}

train:
  layers: head
  temporal: {epochs: 4, lr: 0.01}

sweep: {trials: 8}

evaluate: {positions: 1, scale: null}
