# What `ray job submit` sends to the cluster. Run it from the root of the checkout.
#
# Ray keeps this with the job's record, so no secret belongs here. AWS keys and a tracking URI with
# a password come from each node's environment, a role or a Kubernetes Secret.

# Plug-ins need no entry: the job sends their files to its workers by itself.
working_dir: .
py_modules: [platform/twostream]
# Whatever .gitignore names is left out too.
excludes: [/.git, /benchmarks, /docs, /platform, /tests, __pycache__]

env_vars:
  # `ray job stop` acts like Ctrl-C, and leaves time to mark the MLflow run as killed.
  RAY_JOB_STOP_SIGNAL: SIGINT
  RAY_JOB_STOP_WAIT_TIME_S: "20"
