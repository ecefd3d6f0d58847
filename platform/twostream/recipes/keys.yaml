# What each key of a recipe means, for `twostream recipe` and the tables in docs/recipes.md.
# After a change, rewrite those tables with: python tests/recipes/test_keys.py

name: The name of the MLflow run, the report and the registered model; by default the file's name.
seed: Seeds the first weights, the batches and the sweep. The split has `data.split_seed`.
store: Where frames and flow are kept; by default a folder under `twostream-work/stores`.
output: Where features, models, scores and reports go; by default `twostream-work/output`.

data.short_side: Frames are resized to this many pixels on their short side; null keeps their size.
data.fps: Frames are dropped or repeated to reach this rate; null keeps them all.
data.videos: The folder or `s3://` prefix that holds the videos, or a store.
data.splits: A list, spreadsheet or annotation file, or a folder of them; null uses class folders.
data.split: Which of the lists' numbered splits to use or, without lists, which random one.
data.split_seed: The only seed that moves videos between training, validation and test.
data.events: Find the listed spans in whole recordings, instead of classifying each span.
data.time_unit: The unit of bare start and end times (`seconds`, `milliseconds` or `frames`), if their columns name none.
data.annotation_fps: The rate at which the lists count frames; null uses each video's own.
data.multi_label: Whether a sample may have several labels; null decides by the lists.
data.max_bad_fraction: The share of unusable videos that stops a job. Unset, one is always allowed.
data.validation_fraction: The share of training groups held out, unless the lists name some.
data.test_fraction: The share of each class's groups to test on, unless the lists name some.
data.test_group: Test on the videos with this group number in every class, as UCF11 and UCF50 do.
data.generate: Generate videos of moving squares instead of reading your own; `{}` takes the defaults.
data.generate.train_clips: Training clips for each class, before validation takes its share.
data.generate.test_clips: Test clips for each class.
data.generate.seed: Seeds the generated videos.
data.generate.equal_luma: Make red and green equally bright, so that flow cannot tell them apart.
data.generate.recordings: How many recordings are generated with `data.events`.
data.generate.seconds: The length of each recording.
data.generate.fps: The frame rate of the recordings.
data.generate.overlap: Let the square change its colour and move at the same time.
data.generate.flashes: Add a class of events that last only a moment.

flow.method: The optical flow method, such as `tvl1`, `tvl1-fast`, `dis` or `raft`.
flow.device: Where flow is computed (`auto`, `cpu` or `cuda`). Stored flow is reused either way.
flow.weights: The weights file of `raft`; null downloads torchvision's.
flow.imported: Read flow that was imported. It is set for you if `data.videos` names such a store.
flow.step: How many frames a stored flow field spans; null takes what the model needs.

extract.cpus_per_gpu: The cores that decode and encode for each GPU that computes flow.
extract.stall_seconds: A decoder that gives no frame for this long counts as crashed.

model.flow: The flow stream; null makes a model of frames alone.
model.STREAM.size: The side of the network's input in pixels. Unset, a video model takes its own.
model.STREAM.length: The frames or flow fields in a snippet. Unset, a video model takes its own.
model.STREAM.stride: The step between a snippet's frames.
model.STREAM.spread: Spread the frames over the whole sample instead. Unset, a video model does.
model.STREAM.backbone: A network of timm, transformers or torchvision, a built-in one, or your own.
model.STREAM.weights: The starting weights, which are `imagenet`, `scratch`, a file or a saved model.
model.STREAM.dropout: The dropout before the stream's classifier.
model.STREAM.pooling: Use `model` for the backbone's own pooling, or `change` to keep time's order.
model.STREAM.head: The stream's classifier, `linear` or `attentive`.
model.STREAM.tokens: The most tokens of a view that a head or a fusion attends to.
model.STREAM.architecture: Filled in from a video model's own files; leave it unset.
model.flow.stacking: How fields form a snippet (`stack`, `trajectory` or `bidirectional`).
model.flow.subtract_mean: Subtract each field's mean, which removes most of the camera's motion.
model.flow.gap: The frames between a field's two ends; null uses the stride.
model.flow.bound: Flow is clipped at this many pixels a frame.
model.flow.unit: The pixels of motion that the backbone sees as 1.
model.flow.picture: Show the backbone each field as a colour-coded image.
model.flow.network: Compute flow inside the model with a small RAFT; `{}` takes the defaults.
model.flow.network.weights: That network's weights (`pretrained`, `scratch`, a file or a saved model).
model.flow.network.trainable: Train that network together with the flow stream.
model.flow.network.iterations: How many times that network refines a field.
model.objective: One label or several for a sample. A job sets it from the dataset's labels.
model.fusion: How the streams are joined, such as `late`, `concat` or `gated`; null lets the sweep choose.
model.end_to_end: Train the fusion together with both streams. Fusions of maps always are.
model.segments: The snippets in a training sample.
model.rgb_weight: The RGB stream's weight in a fusion of scores. Unset, the sweep searches it.
model.combine: Whether such a fusion averages `probabilities` or `logits`. Unset, the sweep searches it.
model.width: The width to which a fusion of features projects both streams; null does not project.
model.dropout: The dropout in a fusion of features. Unset, the sweep searches it.
model.layer: The layer after which maps are fused; null is the last convolution's ReLU.
model.towers: Whether one tower or both go on above a fusion of maps.
model.temporal: How a video's snippets are joined (`average`, `pool3d`, `conv3d` or `auto`).

events.step: The seconds from one feature vector of a recording to the next.
events.folds: The folds of cross-validation, where recordings are few.
events.window: The steps in one training sample of a temporal network.
events.width: The channels of a temporal network.
events.layers: The layers of a temporal network. Each doubles how far it sees.
events.dropout: The dropout in a temporal network.
events.threshold: The probability above which a class is present. Unset, the sweep searches it.
events.switch_cost: The log-odds that a start or an end must be worth. Unset, the sweep searches it.
events.min_duration: The shortest event, in seconds. Unset, the sweep searches it.

train.fused: How a fusion is trained, if it is trained end to end.
train.temporal: How the temporal networks are trained, with `data.events`.
train.PHASE.epochs: How long to train. The epoch with the least validation log loss is kept.
train.PHASE.min_epoch_samples: A dataset smaller than this is repeated within an epoch.
train.PHASE.batch_size: The samples in a batch over all workers. It shrinks to the size of the data.
train.PHASE.optimiser: One of `adamw`, `sgd` (momentum 0.9) and `lbfgs`. `auto` is `adamw`, but `lbfgs` for a frozen backbone's linear head.
train.PHASE.l2: The L2 penalties among which `lbfgs` chooses by cross-validation.
train.PHASE.lr: The peak learning rate. Setting it turns `auto` into `adamw`, and keeps a sweep from searching it.
train.PHASE.weight_decay: The weight decay. Biases, norms and position embeddings get none.
train.PHASE.warmup: The share of steps before the cosine decay.
train.PHASE.clip_norm: The norm to which gradients are clipped; null does not clip.
train.PHASE.label_smoothing: The share of each target that is spread over all classes.
train.PHASE.loss: The import path of your own loss; null is the log loss.
train.PHASE.layers: What learns. That is `all`, the backbone's last N blocks, or only the `head`.
train.PHASE.layer_decay: Each block's learning rate, as a share of the next block's.
train.PHASE.gradient_checkpointing: Save memory by computing each block's activations twice.
train.PHASE.partial_bn: Freeze a pretrained backbone's batch-norm statistics, except in its first layer.
train.PHASE.balanced: Draw every class equally often.
train.PHASE.extra_data: More datasets to learn from, under `train.rgb` or `train.flow` only.
train.augment.flip: Mirror half of the samples. This is wrong if left and right are different classes.
train.augment.scale: The range of a random crop's sides, as a share of the frame's short side.
train.augment.corners: Crop only at the corners and the centre.
train.validation.positions: The snippets of a validation video that are scored after each epoch.
train.validation.crops: The crops of each of those snippets.
train.validation.flip: Score each crop's mirror image too.
train.validation.scale: A crop's side, as a share of the short side; null is the whole frame.
train.refit: After the sweep, train the final model again on training and validation together.
train.precision: One of `float32`, `mixed` and `auto`, which is 16 bits on GPUs and on CPUs with bfloat16.
train.token_gb: The most gigabytes that cached tokens may take.
train.sync_batch_norm: Share batch-norm statistics even among a fixed number of workers.
train.micro_batch: The samples in one pass, with gradients accumulated; null takes what fits in memory.
train.workers: A number, or `[fewest, most]` for an elastic run; null is one for each GPU, or else 1.
train.cpus_per_worker: The cores of each worker; null takes as many as fit, up to 16.
train.loaders: The processes that load batches for each worker; null is a GPU's spare cores, or none on a CPU.
train.device: Where networks run (`auto`, `cpu` or `cuda`).
train.compile: Use `torch.compile`.
train.checkpoint_seconds: The seconds between checkpoints.
train.max_restarts: How often a training is restarted after it loses a worker.

sweep.mode: Use `cached` to try fusions on cached features, or `end_to_end` to train a model in each trial.
sweep.trials: How many trials are run, besides the baselines.
sweep.space: A list of choices or a range for each recipe key to search; null is the default space.
sweep.views: The views of each video whose features are cached for the sweep.
sweep.head.epochs: The epochs for which a fusion is trained on cached features.
sweep.head.min_steps: The fewest steps of that training.
sweep.head.batch_size: The batch size of that training.
sweep.head.lr: The learning rate of that training. Unset, the sweep searches it.
sweep.head.weight_decay: The weight decay of that training. Unset, the sweep searches it.
sweep.head.label_smoothing: The label smoothing of that training.
sweep.grace_epochs: The epochs before an end-to-end trial may be stopped early.

evaluate.positions: The evenly spaced snippets of a test video whose scores are averaged.
evaluate.crops: The crops of each snippet. 1 is the centre, and 5 adds the corners.
evaluate.flip: Score each crop's mirror image too.
evaluate.scale: A crop's side, as a share of the short side; null is the whole frame.
evaluate.model: A saved model to test, instead of training one.
evaluate.trust_code: Let that model import the plug-ins that it names.
evaluate.probes: Extra tests on altered videos (`shuffled_fields`, `shuffled_frames`, `recoloured`).

study.variants: The variants that `twostream study` compares, each a name with its overrides.
study.measure: Whose scores are compared (`rgb`, `flow` or `fused`).
study.seeds: The seeds with which each variant is run.
study.splits: The splits on which each variant is run; null is the recipe's own.
study.part: Compare on `test`, or on `validation` if you will choose by the result.
study.baseline: The variant that the others are compared with; null is the better single stream.

tracking.uri: The MLflow server or database; null is `MLFLOW_TRACKING_URI`, or else `twostream-work/mlflow.db`.
tracking.experiment: The MLflow experiment that holds the runs.
