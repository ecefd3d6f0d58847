# twostream run clips-large data.videos=VIDEOS [data.splits=LISTS]
#
# `clips` for GPUs: a frozen V-JEPA 2 (ViT-L) sees sixteen frames of each sample in one stream, and
# sixteen pictures of its flow in the other. That is about twenty times X-CLIP's arithmetic for each.
# This recipe's accuracy has not been measured.

flow: {method: tvl1-fast}

model:
  rgb: {backbone: "transformers:facebook/vjepa2-vitl-fpc64-256", length: 16, pooling: change}
  flow:
    backbone: "transformers:facebook/vjepa2-vitl-fpc64-256"
    pooling: change
    picture: true
    length: 16
    stride: 4
    bound: 4
    subtract_mean: false

train: {layers: head, refit: true}

sweep:
  trials: 16
  space:
    model.fusion: [late]
    model.rgb_weight: {low: 0, high: 1}
    model.combine: [logits, probabilities]

evaluate: {positions: 1, scale: null}
