"""The commands that take data from other tools, or hand it to them."""

import shlex
from argparse import Namespace

from twostream.cli.command import Commands, Reply, add_command, amount
from twostream.cli.model_commands import MODEL_HELP, add_model_options
from twostream.errors import InputError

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
        help=f"a model ({MODEL_HELP}); for rawframes, a store or a recipe",
    )
    parser.add_argument("overrides", metavar="key=value", nargs="*", help="for rawframes")
    parser.add_argument("--format", choices=("onnx", "features", "rawframes"), default="onnx")
    parser.add_argument("--out", "-o", required=True)
    parser.add_argument("--store", help="for features: whose videos")
    parser.add_argument("--bound", type=amount, default=20, help=f"for rawframes: {_BOUND_HELP}")
    add_model_options(parser)


def import_tree(arguments: Namespace) -> Reply:
    from twostream.exchange.rawframes_import import Importer
    from twostream.recipes.recipe import Recipe
    from twostream.storage import locate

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
    from twostream.storage import locate
    from twostream.tracking.config import TrackingConfig
    from twostream.tracking.registry import locate_model

    out, result = locate(arguments.out), {}
    if arguments.format == "rawframes":
        from twostream.stages.export import export_tree

        result["videos"] = export_tree(arguments.source, arguments.overrides, out, arguments.bound)
    elif arguments.format == "onnx":
        from twostream.exchange.onnx_export import export_onnx

        folder = locate_model(arguments.source, TrackingConfig(uri=arguments.tracking_uri))
        export_onnx(folder, out, arguments.trust_code)
    elif not arguments.store:
        raise InputError("--format features needs --store, to say which videos.")
    else:
        from twostream.exchange.feature_export import export_features
        from twostream.inference.predictor import Predictor
        from twostream.store.reader import open_store

        folder = locate_model(arguments.source, TrackingConfig(uri=arguments.tracking_uri))
        predictor = Predictor(folder, trust_code=arguments.trust_code)
        result["videos"] = export_features(predictor, open_store(arguments.store), out)
    return Reply(result | {"out": str(out)}, f"Wrote {out}")
