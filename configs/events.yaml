# twostream run events data.videos=VIDEOS data.splits=LABELS
#
# Finds timed events in long recordings, on a CPU or a GPU. About three times a second, a frozen
# DINOv2 sees a frame and a picture of the flow around it, and small temporal networks learn from
# those features. A recording passes through the backbones once, whatever its labels.
# docs/events.md explains it, and docs/results.md has its measured accuracy and time.

# At one rate for all recordings, a stride is the same time whatever the camera.
data: {events: true, fps: 25}

flow: {method: tvl1-fast}

model:
  rgb: {backbone: vit_small_patch14_dinov2.lvd142m, size: 168}
  flow:
    backbone: vit_small_patch14_dinov2.lvd142m
    picture: true
    size: 112
    length: 1
    stride: 8  # The one field spans this many frames, which is about a step.
    bound: 2  # At this many pixels a frame, the picture is fully coloured.
    subtract_mean: false

train: {layers: head}

sweep: {trials: 48}

evaluate: {positions: 1, scale: null}  # The streams see the whole frame.
