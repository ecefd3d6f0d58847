# twostream run c3d data.videos=VIDEOS [data.splits=LISTS]
#
# C3D (Tran et al. 2015): 3x3x3 convolutions on 16 frames. It uses no flow, so on the same store
# and split it shows whether the flow was worth computing.
# It starts from scratch, whereas the paper's figures rest on Sports-1M pretraining; give such
# weights as model.rgb.weights. This recipe has not been run at full size.

model:
  rgb: {backbone: c3d, weights: scratch, size: 112, length: 16, dropout: 0.5}
  flow: null

train:
  optimiser: sgd
  epochs: 180
  batch_size: 30
  lr: 3e-3
  weight_decay: 5e-4
  clip_norm: 10
  augment: {flip: true, scale: [0.875, 0.875]}

evaluate: {positions: 10}
