# twostream run hybrid data.videos=VIDEOS [data.splits=LISTS]
#
# DualStreamHybrid (Rahaman and Rahman 2026, arXiv 2604.23415): a pretrained ViT-Tiny on one frame,
# and MobileNetV2 from scratch on ten flow fields. Meant for a GPU; see hybrid-cpu otherwise.
# The paper's figures, not ours: 98.12 on UCF11 (cross-attention) and 96.86 on UCF50 (weighted).

data: {short_side: 256}
flow: {method: tvl1}

model:
  rgb: {backbone: vit_tiny_patch16_224.augreg_in21k_ft_in1k, size: 224}
  flow: {backbone: mobilenetv2_100, weights: scratch, size: 224, length: 10, dropout: 0.2}
  width: 192

train:
  batch_size: 32
  label_smoothing: 0.1
  rgb: {epochs: 20, lr: 1e-4}
  flow: {epochs: 150, lr: 1e-3}
  fused: {epochs: 10, lr: 5e-5}  # only with model.end_to_end

sweep: {trials: 40}

evaluate: {positions: 5, crops: 1}
