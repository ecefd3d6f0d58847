# twostream run conv-fusion data.videos=VIDEOS [data.splits=LISTS]
#
# Feichtenhofer, Pinz and Zisserman 2016: two VGG-16 towers, trained apart and then fused at the
# last ReLU by a 3x3x3 filter over five snippets, with the flow tower kept.
# The paper's top-1 on UCF101 / HMDB51, not ours: 92.5 / 65.4.
# This recipe has not been run at full size.

model:
  rgb: {backbone: vgg16.tv_in1k, dropout: 0.85}
  flow: {backbone: vgg16.tv_in1k, length: 10, dropout: 0.85}
  fusion: map_conv
  towers: 2
  segments: 5
  temporal: auto  # conv3d, and under another model.fusion the most that it allows

train:
  optimiser: sgd
  batch_size: 96
  weight_decay: 5e-4
  clip_norm: 40
  rgb: {epochs: 40, lr: 1e-3}
  flow: {epochs: 150, lr: 3e-3}
  fused: {epochs: 20, lr: 1e-3, layers: head}  # the filter and all that is above it
  augment: {flip: true, scale: [0.66, 1]}

evaluate: {positions: 4, flip: true}  # each position is a volume of five snippets
