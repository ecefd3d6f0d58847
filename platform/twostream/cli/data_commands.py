"""The commands that look at datasets, videos and stores."""

import sys
from argparse import Namespace
from dataclasses import asdict
from typing import TYPE_CHECKING

import twostream
from twostream.cli.command import (
    Commands,
    Reply,
    add_command,
    add_recipe_arguments,
    first_lines,
    positive,
    table,
)
from twostream.cli.pipeline_commands import recipe_of
from twostream.errors import InputError
from twostream.plugins import load_plugin

if TYPE_CHECKING:
    from twostream.datasets.event_summary import EventSummary
    from twostream.recipes.recipe import Recipe

_SHEET_VIDEOS = 24


def register(commands: Commands) -> None:
    parser = add_command(commands, "check", "report on a dataset, before any work", check)
    add_recipe_arguments(parser)

    parser = add_command(commands, "flow", "show one video's flow, or save it as .flo", flow)
    parser.add_argument("video", metavar="VIDEO")
    parser.add_argument("--out", "-o", help="by default NAME-flow.mp4, or the folder NAME-flow")
    parser.add_argument("--flo", action="store_true", help="write .flo files instead of a video")
    parser.add_argument("--method", default="tvl1")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--weights", help="for raft")
    parser.add_argument("--short-side", type=positive, help="resize first")

    parser = add_command(commands, "inspect", "describe a store and draw a contact sheet", inspect)
    parser.add_argument("store", metavar="STORE")
    parser.add_argument("--verify", action="store_true", help="check every shard's checksum")
    parser.add_argument("--sheet", help="where the contact sheet goes")

    parser = add_command(commands, "prune", "drop the rows of deleted and changed videos", prune)
    parser.add_argument("store", metavar="STORE")


def check(arguments: Namespace) -> Reply:
    recipe = recipe_of(arguments)
    from twostream.datasets.check import check_dataset
    from twostream.job.adopt import adopt
    from twostream.job.dataset import output_of, stored_files

    recipe = adopt(recipe)
    _try_plugins(recipe)
    known = stored_files(recipe.data)
    found = check_dataset(recipe.data, output_of(recipe), seed=recipe.seed, known=known)
    counts = [
        [name, *each.values()] for name, each in (found.counts | {"all": found.totals}).items()
    ]
    kind = (
        f"{found.layout}, {len(found.classes)} classes"
        + ", several labels a sample" * found.multi_label
    )
    lines = [kind, table([["events" if found.events else "", *found.totals], *counts])]
    if found.events:
        lines += _event_lines(found.events)
    for title, items in (
        ("Listed but missing", found.missing),
        ("Unreadable", [f"{video}: {why}" for video, why in found.unreadable.items()]),
        ("Classes with no training video", found.empty_classes),
        ("Files with the same content", [" = ".join(same) for same in found.duplicates]),
        (
            "Groups on both sides of a split",
            [f"{g}: {', '.join(p)}" for g, p in found.shared_groups.items()],
        ),
    ):
        lines += [f"{title}: {len(items)}", *(f"  {item}" for item in first_lines(items))]
    if found.refusal:
        print(f"twostream: {found.refusal}", file=sys.stderr)
    return Reply(asdict(found), "\n".join([*lines, *found.notes]), 2 if found.refusal else 0)


def _event_lines(found: "EventSummary") -> list[str]:
    rows = []
    for name, each in found.classes.items():
        times = each.minutes, each.shortest_seconds, each.median_seconds, each.longest_seconds
        rows.append([name, each.events, *(f"{time:.2f}" for time in times)])
    return [
        "",
        table([["", "events", "minutes", "shortest (s)", "median (s)", "longest (s)"], *rows]),
        f"Recordings: {found.recordings:,} labelled and {found.unlabelled_recordings:,} not, "
        f"{found.minutes:,.1f} minutes in all",
        f"Of that time, {found.event_share:.1%} is in events, {found.background_share:.1%} is "
        f"background and {found.unlabelled_share:.1%} is unlabelled.",
        "",
    ]


def _try_plugins(recipe: "Recipe") -> None:
    backbones = [stream.backbone for stream in recipe.model.streams.values()]
    for path in recipe.import_paths:
        load_plugin(path, twostream.Backbone if path in backbones else None)


def flow(arguments: Namespace) -> Reply:
    from twostream.datasets.files import not_found, stem, videos_under
    from twostream.recipes.recipe import Recipe
    from twostream.storage import locate

    settings = {f"flow.{key}": vars(arguments)[key] for key in ("method", "device", "weights")}
    recipe = Recipe.build({}, settings | {"data.short_side": arguments.short_side})
    if not (video := locate(arguments.video)).is_file():
        if not video.is_folder():
            raise not_found("VIDEO", video)
        if videos_under(video) != [""]:
            raise InputError(
                f"{arguments.video} is a folder, and `flow` shows one video; name a file in it, or "
                "use `twostream extract` for them all."
            )
    out = locate(arguments.out or f"{stem(video.name)}-flow{'' if arguments.flo else '.mp4'}")
    if out == video:
        raise InputError("--out names the video itself, which would be lost.")
    from twostream.extraction.preview import write_flo_files, write_side_by_side
    from twostream.flow.estimator import open_estimator
    from twostream.video.files import local_video

    write = write_flo_files if arguments.flo else write_side_by_side
    with local_video(video) as path:
        fields = write(path, recipe.data.frames, open_estimator(recipe.flow), out)
    return Reply({"fields": fields, "out": str(out)}, f"Wrote {fields} fields to {out}")


def inspect(arguments: Namespace) -> Reply:
    from twostream.storage import locate
    from twostream.store.reader import open_store
    from twostream.store.summary import summarise
    from twostream.store.upkeep import verify
    from twostream.workspace import workspace

    store = open_store(arguments.store)
    result = summarise(store)
    rows = [
        [layer["name"], *(f"{layer[k]:,}" for k in ("videos", "rows", "shards", "bytes"))]
        for layer in result["layers"]
    ]
    lines = [
        f"{store.root}: {result['videos']:,} videos, {result['bytes'] / 1e6:,.1f} MB",
        f"Frames: {store.frame_config}",
        table([["layer", "videos", "rows", "shards", "bytes"], *rows]),
        *first_lines(["Set aside {video}: {reason}".format(**each) for each in result["failed"]]),
    ]
    if arguments.verify:
        result["damaged"] = [str(shard.data) for shard in verify(store)]
        lines += [f"Damaged: {shard}" for shard in result["damaged"]]
        if result["damaged"]:
            return Reply(result, "\n".join([*lines, "`twostream extract` mends them."]), status=1)
        lines.append("Every shard matches its checksum.")
    if store.ids:
        from twostream.report.samples import Shot, contact_sheet

        videos = store.ids[:: -(-len(store.ids) // _SHEET_VIDEOS)]
        layer = next((each for each in store.flow_layers if each.direction == "forward"), None)
        sheet = locate(arguments.sheet or workspace() / f"sheets/{store.root.name}.png")
        shots = [(store.named(v), 0.0, None, v.replace("/", "\n", 1)) for v in videos]
        sheet.write_bytes(contact_sheet(layer, [Shot(*each) for each in shots]))
        result["sheet"] = str(sheet)
        lines.append(f"Contact sheet: {sheet}")
    return Reply(result, "\n".join(lines))


def prune(arguments: Namespace) -> Reply:
    from twostream.store import prune as pruning
    from twostream.store.reader import open_store

    result = pruning.prune(open_store(arguments.store))
    return Reply(
        result, f"Dropped {result['videos']:,} videos, and freed {result['bytes'] / 1e6:,.1f} MB."
    )
