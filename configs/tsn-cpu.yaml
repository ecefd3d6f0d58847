# twostream run tsn-cpu data.videos=VIDEOS [data.splits=LISTS]
#
# `tsn` with ResNet-18, cut to fit 2 cores and a few hundred videos: smaller flow crops, fewer
# test views, and AdamW, which needs fewer steps.

flow: {method: tvl1-fast}

model:
  rgb: {backbone: resnet18.tv_in1k, dropout: 0.2}
  flow: {backbone: resnet18.tv_in1k, size: 112, length: 5, dropout: 0.5}
  segments: 3
  fusion: mean
  combine: logits
  rgb_weight: 0.4  # 1 to 1.5

train:
  batch_size: 16
  min_epoch_samples: 384  # so that a very small dataset still gets enough steps
  label_smoothing: 0.1
  rgb: {epochs: 3, lr: 2e-4, partial_bn: true}
  flow: {epochs: 14, lr: 6e-4}
  augment: {flip: true, scale: [0.66, 1]}
  validation: {positions: 5}

evaluate: {positions: 10, flip: true}
