# As little work as still takes several shards, checkpoints and trials.

data:
  videos: s3://twostream/videos
  splits: s3://twostream/videos/splits.csv
  short_side: null

model:
  rgb: {backbone: grid, weights: scratch, size: 32, dropout: 0.2}
  flow: {backbone: grid, weights: scratch, size: 32, dropout: 0.2, unit: 1}
  width: 8

train:
  epochs: 4
  batch_size: 8
  micro_batch: 2
  sync_batch_norm: true
  lr: 1e-2
  precision: float32
  augment: {flip: false}
  validation: {positions: 1, scale: 1}
  workers: 2
  device: cpu
  checkpoint_seconds: 0
  max_restarts: 6

sweep:
  trials: 4
  views: 1
  head: {epochs: 1, min_steps: 5}

evaluate: {positions: 1, scale: 1}
