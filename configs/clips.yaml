# twostream run clips data.videos=VIDEOS [data.splits=LISTS]
#
# The first choice for your own videos. A frozen X-CLIP sees eight frames of each sample in one
# stream, and eight pictures of its flow in the other. Each passes through it once, so new labels
# or another split take seconds. docs/results.md has its measured accuracy and time.

flow: {method: tvl1-fast}

model:
  rgb: {backbone: "transformers:microsoft/xclip-base-patch32"}
  flow: {backbone: "transformers:microsoft/xclip-base-patch32", picture: true, stride: 3}

train: {layers: head, optimiser: lbfgs, refit: true}

sweep:
  trials: 8
  space:
    model.fusion: [late]
    model.rgb_weight: {low: 0, high: 1}
    model.combine: [logits]

evaluate: {positions: 1, scale: null}
