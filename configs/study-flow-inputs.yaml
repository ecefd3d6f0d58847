# twostream study study-flow-inputs data.videos=VIDEOS data.splits=LISTS
#
# The flow-input table of Simonyan and Zisserman (2014): CNN-M from scratch, the flow stream alone.
# Meant for a GPU. The comments give the paper's top-1 on UCF101 split 1, not ours.

flow: {method: brox}

model:
  rgb: {backbone: cnn_m, weights: scratch, dropout: 0.5}
  flow: {backbone: cnn_m, weights: scratch, dropout: 0.9}
  fusion: mean

train:
  epochs: 300
  batch_size: 256
  optimiser: sgd
  lr: 1e-2
  weight_decay: 5e-4
  clip_norm: 20
  augment: {flip: true}

evaluate: {positions: 25, crops: 5, flip: true}

study:
  measure: flow
  seeds: [0, 1, 2]
  variants:
    stacking, L=10: {}                                          # 81.0
    stacking, L=5: {model.flow.length: 5}                       # 80.4
    stacking, L=1: {model.flow.length: 1}                       # 73.9
    trajectory: {model.flow.stacking: trajectory}               # 80.2
    bidirectional: {model.flow.stacking: bidirectional}         # 81.2
    no mean subtraction: {model.flow.subtract_mean: false}      # 79.9
    stacked RGB: {model.rgb.length: 11, model.flow: null, model.fusion: null}  # 56.4
