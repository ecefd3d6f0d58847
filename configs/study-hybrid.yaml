# twostream study study-hybrid data.videos=VIDEOS [data.splits=LISTS] ['study.splits=[1,2,3]']
#
# What a review of DualStreamHybrid asks for: the five fusions trained end to end, both single
# streams (which every study reports), the projection removed, and one backbone in both streams.
# Meant for a GPU. The first six variants share their streams' training.

model:
  rgb: {backbone: vit_tiny_patch16_224.augreg_in21k_ft_in1k}
  flow: {backbone: mobilenetv2_100, weights: scratch, dropout: 0.2}
  fusion: concat
  end_to_end: true

train:
  label_smoothing: 0.1
  rgb: {epochs: 20, lr: 1e-4}
  flow: {epochs: 150, lr: 1e-3}
  fused: {epochs: 10, lr: 5e-5}

study:
  seeds: [0, 1, 2]
  variants:
    late: {model.fusion: late}
    concat: {}
    cross_attention: {model.fusion: cross_attention}
    weighted: {model.fusion: weighted}
    gated: {model.fusion: gated}
    concat, no projection: {model.width: null}
    concat, ViT/ViT:
      model.flow.backbone: vit_tiny_patch16_224
      train.flow.lr: 3e-4
    concat, MobileNetV2/MobileNetV2:
      model.rgb.backbone: mobilenetv2_100.ra_in1k
      train.rgb.lr: 3e-4
