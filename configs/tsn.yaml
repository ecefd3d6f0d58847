# twostream run tsn data.videos=VIDEOS [data.splits=LISTS]
#
# Temporal segment networks (Wang et al. 2016): the scores of three snippets, one from each third
# of a video, are averaged before the loss. ResNet-50 stands in for BN-Inception.
# The paper's top-1 on UCF101 / HMDB51, not ours: 94.0 / 68.5.
# This recipe has not been run at full size; `tsn-cpu` is the same idea on 2 cores.

model:
  rgb: {backbone: resnet50.tv_in1k, dropout: 0.8}
  flow: {backbone: resnet50.tv_in1k, length: 5, dropout: 0.7}
  segments: 3
  fusion: mean
  combine: logits
  rgb_weight: 0.4  # 1 to 1.5

train:
  optimiser: sgd
  batch_size: 128
  weight_decay: 5e-4
  clip_norm: 20
  partial_bn: true
  rgb: {epochs: 80, lr: 1e-3}
  flow: {epochs: 340, lr: 5e-3}
  augment: {flip: true, scale: [0.66, 1], corners: true}

evaluate: {positions: 25, crops: 5, flip: true}
