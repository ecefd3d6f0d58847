"""The commands that take data from other tools, or hand it to them."""

import shlex
from argparse import Namespace
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

from twostream.cli.command import Commands, Reply, add_command, amount
from twostream.cli.model_commands import (
    MODEL_HELP,
    VIDEOS_HELP,
    add_worker_options,
    check_out_file,
    list_failures,
    model_at,
)
from twostream.errors import InputError
from twostream.storage import Location, locate

if TYPE_CHECKING:
    from twostream.recipes.recipe import Recipe
    from twostream.stages.apply.ledger import Ledger

_BOUND_HELP = "the motion in pixels that grey level 255 stands for"


def register(commands: Commands) -> None:
    parser = add_command(
        commands, "import", "make a store of a denseflow or MMAction2 tree", import_tree
    )
    parser.add_argument(
        "tree", metavar="TREE", help="folders of img_*.jpg, flow_x_*.jpg, flow_y_*.jpg"
    )
    parser.add_argument("store", metavar="STORE")
    parser.add_argument("--bound", type=amount, required=True, help=f"{_BOUND_HELP}; usually 20")
    parser.add_argument("--method", default="tvl1-classic", help="our method nearest to the tree's")
    parser.add_argument("--extension", default=".avi", help="that the videos had, for their ids")

    parser = add_command(commands, "export", "write ONNX, features, or an MMAction2 tree", export)
    parser.add_argument(
        "source",
        metavar="SOURCE",
        help=f"a model ({MODEL_HELP}); for actionformer and mstcn also a recipe; for rawframes, "
        "a store or a recipe",
    )
    parser.add_argument("overrides", metavar="key=value", nargs="*", help="for a recipe")
    parser.add_argument("--format", choices=_EXPORTS, default="onnx")
    parser.add_argument("--out", "-o", required=True)
    videos = parser.add_mutually_exclusive_group()
    videos.add_argument("--videos", help=f"whose features: {VIDEOS_HELP}")
    videos.add_argument("--store", help="for features: a store, instead of --videos")
    parser.add_argument("--labels", help="for actionformer and mstcn: the videos' timed events")
    parser.add_argument("--step", type=amount, help="for those two: seconds between vectors")
    parser.add_argument("--bound", type=amount, default=20, help=f"for rawframes: {_BOUND_HELP}")
    add_worker_options(parser)


def import_tree(arguments: Namespace) -> Reply:
    from twostream.exchange.rawframes_import import Importer
    from twostream.recipes.recipe import Recipe

    flow = Recipe.build({}, {"flow.method": arguments.method, "flow.imported": True}).flow
    importer = Importer(
        locate(arguments.tree), flow, arguments.bound, "." + arguments.extension.lstrip(".")
    )
    result = importer.into(locate(arguments.store))
    lines = ["Set aside {video}: {reason}".format(**each) for each in result["failed"]]
    lines.append(
        f"{result['videos']} videos. Train on them with "
        f"data.videos={shlex.quote(result['store'])} flow.method={flow.method}"
    )
    return Reply(result, "\n".join(lines))


def export(arguments: Namespace) -> Reply:
    return _EXPORTS[arguments.format](arguments, locate(arguments.out))


def _export_onnx(arguments: Namespace, out: Location) -> Reply:
    from twostream.exchange.onnx_export import export_onnx

    export_onnx(model_at(arguments.source, arguments).folder, out, arguments.trust_code)
    return Reply({"out": str(out)}, f"Wrote {out}")


def _export_rawframes(arguments: Namespace, out: Location) -> Reply:
    from twostream.stages.export import export_tree

    videos = export_tree(arguments.source, arguments.overrides, out, arguments.bound)
    return Reply({"videos": videos, "out": str(out)}, f"Wrote {out}")


def _export_pooled_features(arguments: Namespace, out: Location) -> Reply:
    from twostream.datasets.unlabelled import Found, find_videos
    from twostream.models.card import read_card
    from twostream.stages.apply import apply_model
    from twostream.stages.apply.outputs import write_pooled_features
    from twostream.stages.apply.tasks import PooledFeatures
    from twostream.store.reader import open_store

    if arguments.videos:
        check_out_file([arguments.videos], out)
        task, videos = PooledFeatures(), find_videos([arguments.videos])
    elif arguments.store:
        store = open_store(arguments.store)
        task = PooledFeatures(store.root)
        # They count alike in choosing where to work, since only the views are read.
        videos = (Found(video, 1, store.names.contents[video]) for video in store.ids)
    else:
        raise InputError("--format features needs --videos or --store, to say which videos.")
    model = model_at(arguments.source, arguments)
    with apply_model(model, task, videos, out) as ledger:
        write_pooled_features(out, ledger, list(read_card(model.folder).model.streams))
        return _exported(ledger, out, out)


def _export_dense_features(arguments: Namespace, out: Location) -> Reply:
    from twostream.datasets.catalog import survey, with_videos
    from twostream.datasets.unlabelled import find_videos
    from twostream.exchange.dense_layouts import LAYOUTS
    from twostream.job.dataset import output_of
    from twostream.models.card import read_card
    from twostream.stages.apply import apply_model
    from twostream.stages.apply.dense_export import (
        claim_folder,
        describe_features,
        pretrained_streams,
    )
    from twostream.stages.apply.tasks import DenseFeatures

    recipe, is_model = _dense_recipe(arguments)
    output, labels = output_of(recipe), None
    data = with_videos(recipe.data, output)
    if not data.videos:
        raise InputError(f"--format {arguments.format} needs --videos, to say which videos.")
    if data.splits:
        if not locate(data.videos).is_folder():
            raise InputError(f"With labels, --videos must be a folder, and {data.videos} is none.")
        timed = data.model_copy(update={"events": True})
        labels = survey(timed, output, seed=recipe.seed, known=None, save=False)
    with nullcontext(arguments.source) if is_model else pretrained_streams(recipe) as uri:
        model = model_at(uri, arguments)
        model = replace(model, trust_code=model.trust_code or not is_model)
        card = read_card(model.folder)
        step = recipe.events.step if arguments.step or not card.events else card.events.step
        layout = LAYOUTS[arguments.format](out, step, card.fps)
        layout.check_classes(labels.classes if labels else ())
        claim_folder(out)
        index, videos = out / "videos.csv", find_videos([data.videos])
        with apply_model(model, DenseFeatures(layout), videos, index) as ledger:
            describe_features(layout, ledger, index, data.videos, labels)
            return _exported(ledger, out, index, step=step)


def _dense_recipe(arguments: Namespace) -> tuple["Recipe", bool]:
    """The settings, and whether the source is a model. A model takes only the `data` keys."""
    from twostream.models.card import CARD_FILE
    from twostream.recipes.loading import load_recipe, parse_overrides, shipped_recipes
    from twostream.recipes.recipe import Recipe

    source, overrides = arguments.source, parse_overrides(arguments.overrides)
    is_recipe = source in shipped_recipes() or source.lower().endswith((".yaml", ".yml"))
    is_model = not is_recipe or (locate(source) / CARD_FILE).is_file()
    if is_model and (key := next((k for k in overrides if not k.startswith("data.")), None)):
        raise InputError(f"{key} is for a recipe, and {source} is not one.")
    options = {"data.videos": arguments.videos, "data.splits": arguments.labels}
    overrides |= {k: v for k, v in (options | {"events.step": arguments.step}).items() if v}
    if arguments.videos:
        overrides["data.generate"] = None
    return Recipe.build({}, overrides) if is_model else load_recipe(source, overrides), is_model


def _exported(ledger: "Ledger", out: Location, table: Location, **more: object) -> Reply:
    failed = [{"video": video, "error": error} for video, error in ledger.failures()]
    result = {"videos": ledger.count - len(failed), "out": str(out), "failed": failed, **more}
    text = "\n".join([*list_failures(ledger, table), f"Wrote {out}"])
    return Reply(result, text, 2 if failed else 0)


_EXPORTS = {
    "onnx": _export_onnx,
    "features": _export_pooled_features,
    "actionformer": _export_dense_features,
    "mstcn": _export_dense_features,
    "rawframes": _export_rawframes,
}
