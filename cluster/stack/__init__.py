"""S3, MLflow and Ray as plain processes on this machine, for `make cluster` and the tests."""
