# twostream run hybrid-cpu data.videos=VIDEOS [data.splits=LISTS]
#
# The backbones of `hybrid`, cut to fit 2 cores and a few hundred videos: ViT-Tiny stays frozen
# under a linear classifier, and MobileNetV2 starts from ImageNet on flow at half size. Each field
# spans three frames, so that its ten cover about a second.
# docs/results.md has its measured accuracy and time.

flow: {method: tvl1-fast}

model:
  rgb: {backbone: vit_tiny_patch16_224.augreg_in21k_ft_in1k}
  flow: {backbone: mobilenetv2_100.ra_in1k, size: 112, stride: 3, dropout: 0.2}

train:
  min_epoch_samples: 768  # so that a very small dataset still gets enough steps
  refit: true  # with so few videos, the fifth that validates is worth training on too
  rgb: {layers: head}
  flow: {epochs: 26, lr: 1e-3, label_smoothing: 0.1}

sweep:
  trials: 40

evaluate: {positions: 10}
