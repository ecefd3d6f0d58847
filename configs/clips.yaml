# twostream run clips data.videos=VIDEOS [data.splits=LISTS]
#
# The first choice for your own videos, on a CPU or a GPU. A frozen X-CLIP sees eight frames of each
# sample, and a frozen DINOv2 sees 24 pictures of its flow. A sample passes through them once, so new
# labels or another split take seconds. docs/results.md has its measured accuracy and time.

flow: {method: tvl1-fast}

model:
  rgb: {backbone: "transformers:microsoft/xclip-base-patch32", pooling: change}
  flow:
    backbone: vit_small_patch14_dinov2.lvd142m
    pooling: change
    picture: true
    spread: true
    size: 112
    length: 24
    stride: 4
    bound: 4
    subtract_mean: false  # The camera's own motion is evidence too.

train: {layers: head, refit: true}

sweep:
  trials: 8
  space:
    model.fusion: [late]
    model.rgb_weight: {low: 0, high: 1}
    model.combine: [logits]

evaluate: {positions: 1, scale: null}  # One view shows the whole frame.
