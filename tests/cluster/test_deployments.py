"""No cloud runs here, so these files are given to the parts of Ray that would read them."""

import pytest
import yaml

from cluster.hosts import CHECKOUT


def read(name):
    return yaml.safe_load((CHECKOUT / "cluster" / name).read_text())


@pytest.mark.cluster
def test_rays_launcher_accepts_the_aws_config():
    from ray.autoscaler._private.util import prepare_config, validate_config

    validate_config(prepare_config(read("aws.yaml")))


@pytest.mark.cluster
@pytest.mark.parametrize("group", ["head", "cpu", "gpu"])
def test_each_aws_machine_logs_in_to_the_registry_and_only_gpu_ones_ask_for_gpus(group):
    from ray.autoscaler.v2.instance_manager.config import AutoscalingConfig

    config = AutoscalingConfig(read("aws.yaml"), skip_content_hash=True)
    docker = config.get_docker_config(group)
    (login,) = config.get_initialization_commands(group)
    assert "| docker login " in login and docker["image"].startswith(f"{login.split()[-1]}/")
    options = docker["run_options"] + docker.get("worker_run_options", [])
    assert ("--gpus all" in options) == (group == "gpu")


@pytest.mark.cluster
def test_kuberays_autoscaler_finds_a_cpu_group_and_a_gpu_group():
    from ray.autoscaler._private.kuberay import autoscaling_config

    cluster = read("kuberay/ray-cluster.yaml")
    cluster["metadata"]["namespace"] = "default"
    groups = autoscaling_config._derive_autoscaling_config_from_ray_cr(cluster)
    offered = {
        name: (group["resources"]["CPU"], group["resources"].get("GPU", 0))
        for name, group in groups["available_node_types"].items()
    }
    assert offered == {"headgroup": (0, 0), "cpu": (16, 0), "gpu": (12, 1)}


def test_the_ray_job_names_the_cluster_and_a_valid_recipe():
    from twostream.recipes.loading import load_recipe

    job = read("kuberay/ray-job.yaml")["spec"]
    name = read("kuberay/ray-cluster.yaml")["metadata"]["name"]
    assert job["clusterSelector"] == {"ray.io/cluster": name}
    _, _, recipe, *overrides = job["entrypoint"].split()
    train = load_recipe(recipe, overrides).train
    assert (train.workers, train.batch_norm_shards) == (4, 1)
