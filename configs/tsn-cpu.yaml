# twostream run tsn-cpu data.videos=VIDEOS [data.splits=LISTS]
#
# `tsn` with ResNet-18, cut to fit 2 cores and a few hundred videos: smaller crops, fewer test
# views, and AdamW, which needs fewer steps. docs/models.md has its measured accuracy.

model:
  rgb: {backbone: resnet18.a1_in1k, size: 160, dropout: 0.5}
  flow: {backbone: resnet18.a1_in1k, size: 112, length: 5, dropout: 0.5}
  segments: 3
  fusion: mean
  combine: logits
  rgb_weight: 0.4  # 1 to 1.5

train:
  batch_size: 16
  min_epoch_samples: 384  # so that a very small dataset still gets enough steps
  label_smoothing: 0.1
  rgb: {epochs: 2, lr: 5e-4, partial_bn: true}
  flow: {epochs: 8, lr: 1e-3}
  augment: {scale: [0.66, 1]}
  validation: {positions: 5}

evaluate: {positions: 10, flip: true}
