"""`make cluster`: a Ray head and worker, S3 and MLflow, all on loopback, until Ctrl-C."""

import logging
import os
import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from stack import services
from stack.services import BUCKET, LOOPBACK
from twostream.cluster.embedded import LOOPBACK_ONLY

S3_PORT, MLFLOW_PORT, RAY_PORT = 8333, 5050, 8265


def main(folder: Path) -> None:
    services.refuse_taken(RAY_PORT)
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)  # it holds the keys and the token
    aws = services.aws_environment(S3_PORT)
    tracking = {"MLFLOW_TRACKING_URI": f"http://{LOOPBACK}:{MLFLOW_PORT}"}
    ray = services.ray_environment(folder / "home", folder / "ray-token")
    for name in [name for name in os.environ if name.startswith("AWS_") or name == "RAY_ADDRESS"]:
        del os.environ[name]
    os.environ.update(aws | tracking | ray | LOOPBACK_ONLY)

    with ExitStack() as stack:
        print("Starting SeaweedFS, MLflow and Ray", flush=True)
        database = f"sqlite:///{folder}/mlflow.db"
        wait_for_mlflow = stack.enter_context(
            services.mlflow_server(folder, MLFLOW_PORT, database, aws)
        )
        stack.enter_context(services.seaweedfs(folder, aws))
        stack.enter_context(ray_nodes())
        wait_for_mlflow()

        client = aws | tracking | {name: ray[name] for name in ray if "_AUTH_" in name}
        client["RAY_API_SERVER_ADDRESS"] = f"http://{LOOPBACK}:{RAY_PORT}"
        lines = [f"export {name}={shlex.quote(value)}\n" for name, value in client.items()]
        lines.append(f'export PATH={shlex.quote(str(Path(sys.executable).parent))}:"$PATH"\n')
        (folder / "env").write_text("".join(lines))
        print(
            f"\nRay     {client['RAY_API_SERVER_ADDRESS']} (its token is in {folder}/ray-token)\n"
            f"MLflow  {tracking['MLFLOW_TRACKING_URI']}\n"
            f"S3      {aws['AWS_ENDPOINT_URL']}, bucket {BUCKET}\n\n"
            "In another terminal, from the root of the checkout:\n\n"
            f"  . {shlex.quote(str(folder / 'env'))}\n"
            "  ray job submit --runtime-env cluster/runtime-env.yaml -- python jobs/run.py "
            f"quickstart store=s3://{BUCKET}/store output=s3://{BUCKET}/output\n\n"
            "Ctrl-C stops everything. The bucket and the runs are kept for next time.",
            flush=True,
        )
        signal.pause()


@contextmanager
def ray_nodes() -> Iterator[None]:
    """Two nodes that share this machine's cores. `ray start` cannot keep a second on loopback."""
    from ray.cluster_utils import Cluster

    logging.getLogger("ray").setLevel(logging.ERROR)
    cores = os.cpu_count() or 2
    cluster = Cluster()
    try:
        cluster.add_node(
            num_cpus=max(cores // 2, 1),
            num_gpus=None,  # all that there are
            object_store_memory=2**29,
            include_dashboard=True,
            dashboard_port=RAY_PORT,
        )
        cluster.add_node(
            num_cpus=cores - cores // 2,
            object_store_memory=2**29,
            runtime_env_dir_name="worker",  # or it unpacks a job over the head's copy
        )
        for each in (signal.SIGTERM, signal.SIGHUP):  # Ray has put in handlers of its own
            signal.signal(each, signal.default_int_handler)
        yield
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    try:
        with suppress(KeyboardInterrupt):
            main(Path(sys.argv[1]).resolve())
    except RuntimeError as error:
        sys.exit(str(error))
