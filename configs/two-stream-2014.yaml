# twostream run two-stream-2014 data.videos=VIDEOS [data.splits=LISTS] model.rgb.weights=FILE
#
# Simonyan and Zisserman 2014: two CNN-M-2048 towers, joined by an SVM on their scores.
# The paper's top-1 on UCF101 / HMDB51, not ours: RGB 73.0 / 40.5, flow 83.7 / 54.6,
# averaged 86.9 / 58.0, SVM 88.0 / 59.4. This recipe has not been run at full size.
#
# No hub has CNN-M's ImageNet weights. Give a file, or model.rgb.weights=scratch, or let a timm
# model stand in: model.rgb.backbone=vgg16.tv_in1k.
# The paper's fused figures also train the flow tower on the other dataset:
#   'train.flow.extra_data=[{videos: HMDB51, splits: HMDB51_LISTS}]'

flow: {method: brox}

model:
  rgb: {backbone: cnn_m, dropout: 0.5}
  flow: {backbone: cnn_m, weights: scratch, length: 10, dropout: 0.9}
  fusion: svm

train:
  optimiser: sgd
  batch_size: 256
  weight_decay: 5e-4
  clip_norm: 10
  rgb: {epochs: 200, lr: 1e-3}
  flow: {epochs: 2000, lr: 1e-2, warmup: 0.01}
  fused: {epochs: 30, lr: 1e-3}
  augment: {flip: true, scale: [0.875, 0.875]}  # 224 pixels out of 256

evaluate: {positions: 25, crops: 5, flip: true}
