"""The commands that judge a dataset's labels, and saved models against each other."""

import re
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import twostream
from twostream.cli.command import (
    Commands,
    Reply,
    add_command,
    add_recipe_arguments,
    first_lines,
    table,
)
from twostream.cli.model_commands import MODEL_HELP, add_model_options
from twostream.cli.pipeline_commands import recipe_of

Result = dict[str, Any]
_OVERRIDE = re.compile(r"[\w.]+=")


def register(commands: Commands) -> None:
    summary = "rank the labels that are probably wrong, and list near-duplicates across the split"
    add_recipe_arguments(add_command(commands, "audit", summary, audit))

    summary = "score models on the test videos that none of them was trained on"
    parser = add_command(commands, "compare", summary, compare)
    parser.add_argument(
        "inputs",
        metavar="MODEL",
        nargs="+",
        help=f"{MODEL_HELP}; words such as data.videos=DIR name another dataset than their own",
    )
    add_model_options(parser)


def audit(arguments: Namespace) -> Reply:
    result = twostream.audit(recipe_of(arguments))
    duplicates = [
        [each["video"], each["subset"], each["like"], each["like_subset"], each["distance"]]
        for each in result["duplicates"]
    ]
    parts = [
        f"Audited {result['samples']:,} samples.",
        _suspects("Suspect labels in training and validation", result["suspects"]),
        _suspects("Suspect labels in test", result["test_suspects"]),
        _listing(
            "Near-duplicates across the split", ["", "in", "is like", "in", "distance"], duplicates
        ),
        *result["notes"],
    ]
    return Reply(result, "\n\n".join(parts))


def compare(arguments: Namespace) -> Reply:
    from twostream.recipes.loading import parse_overrides

    overrides = parse_overrides(list(filter(_OVERRIDE.match, arguments.inputs)))
    options = {"tracking.uri": arguments.tracking_uri, "evaluate.trust_code": arguments.trust_code}
    overrides |= {key: value for key, value in options.items() if value}
    models = [word for word in arguments.inputs if not _OVERRIDE.match(word)]
    result = twostream.compare(models, overrides)
    return Reply(result, _comparison(result))


def _suspects(title: str, suspects: Sequence[Result]) -> str:
    rows = [[s["video"], s["label"], s["suggested"] or None, s["probability"]] for s in suspects]
    return _listing(title, ["", "label", "suggested", "probability"], rows)


def _comparison(result: Result) -> str:
    from twostream.inference.evaluation import MEASURE_NAMES

    models, measure = result["models"], MEASURE_NAMES[result["measure"]]
    names = [f"#{number}" for number in range(1, len(models) + 1)]
    about = "{videos:,} test samples in {groups:,} groups, from {data}".format(**result)
    about += f"; {len(result['classes'])} shared classes."
    if result["trained_on"]:
        about += f" Left out, since a model was trained on them: {result['trained_on']:,}."
    header = ["", *(MEASURE_NAMES[name] for name in models[0]["metrics"])]
    rows = [[name, *each["metrics"].values()] for name, each in zip(names, models, strict=True)]
    verdicts = []
    for name, each in zip(names[1:], models[1:], strict=True):
        mean, low, high, verdict = each["difference"].values()
        spread = "" if low is None else f" (95% interval {low:+.3f} to {high:+.3f})"
        verdicts.append(f"{name} less #1, {measure} by sample: {mean:+.3f}{spread}, {verdict}")
    changed = [
        [each["video"], each["label"], *each["answers"]]
        if result["measure"] == "top1"
        else [each["video"], each["label"], *each["scores"]]
        for each in result["changed"]
    ]
    parts = [
        "\n".join(f"{name}  {each['model']}" for name, each in zip(names, models, strict=True)),
        f"{about}\n{table([header, *rows])}",
        "\n".join(verdicts),
        _listing("Videos that changed", ["", "label", *names], changed),
    ]
    return "\n\n".join(parts)


def _listing(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    if not rows:
        return f"{title}: none."
    text_columns = [at for at, cell in enumerate(rows[0]) if not isinstance(cell, float)]
    heading, *lines = table([header, *rows], text_columns).split("\n")
    return "\n".join([f"{title}: {len(rows):,}", heading, *first_lines(lines)])
