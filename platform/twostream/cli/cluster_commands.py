"""The command that checks a recipe against a cluster."""

from argparse import Namespace

from twostream.cli.command import Commands, Reply, add_command, add_recipe_arguments
from twostream.cli.pipeline_commands import recipe_of


def register(commands: Commands) -> None:
    summary = "check that a recipe's storage, MLflow, nodes and resources are all there"
    add_recipe_arguments(add_command(commands, "doctor", summary, doctor))


def doctor(arguments: Namespace) -> Reply:
    recipe = recipe_of(arguments)
    from twostream.stages.doctor import examine
    from twostream.stages.job import Job

    found = examine(Job(recipe, tracked=False))
    lines = [f"{name:7} {finding}" for name, finding in found.items()]
    return Reply(found, "\n".join([*lines, "Nothing stands in this job's way."]))
