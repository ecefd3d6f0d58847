"""`make gpu-check`: all that uses a GPU, tried and timed without Ray, MLflow or PyAV."""
