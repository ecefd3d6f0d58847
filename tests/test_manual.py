"""The manual's links lead somewhere, and its commands and recipes are ones that twostream takes."""

import re
import shlex
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from twostream.cli.main import _parse
from twostream.errors import InputError
from twostream.recipes.loading import load_recipe, parse_overrides, shipped_recipes
from twostream.recipes.recipe import Recipe

CHECKOUT = Path(__file__).parents[1]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
# What the manual's placeholders stand for, where any other word would not do.
PLACEHOLDERS = {r"(?<= )(UCF|ROOM)(?=\s)": "data.videos=videos", r"(?<==)N\b": "1"}
# Quoted text and a backslash carry a command on to the next line.
COMMAND = re.compile(r"""(?m)(?:^|^\$ |\| )twostream ((?:'[^']*'|"[^"]*"|\\\n|[^\n#|>])*)""")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    found, parsed = [], tokens(page)
    for opening, heading in pairwise(parsed):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children).lower()
            found.append(re.sub(r"[^\w -]", "", text).replace(" ", "-"))
    return {f"{name}-{n}" if n else name for name in found for n in range(found.count(name))}


def broken_links(page):
    parts = [part for token in tokens(page) for part in token.children or ()]
    for link in filter(None, (part.attrGet("href") or part.attrGet("src") for part in parts)):
        url = urlsplit(link)
        target = page.parent / unquote(url.path) if url.path else page
        if not url.scheme and not (
            target.exists() and (not url.fragment or unquote(url.fragment) in anchors(target))
        ):
            yield link


def check_command(line):
    for placeholder, value in PLACEHOLDERS.items():
        line = re.sub(placeholder, value, line)
    words = shlex.split(line.replace("\\\n", " "))
    if "--help" in words:
        return
    arguments = vars(_parse(words))
    overrides = arguments.get("overrides", [w for w in arguments.get("inputs", ()) if "=" in w])
    name = arguments.get("recipe") or arguments.get("source") or ""
    if name in shipped_recipes() or ("recipe" in arguments and name.islower() and "." not in name):
        load_recipe(name, overrides)
    else:  # The reader's own recipe file, or a model.
        Recipe.build({}, parse_overrides(overrides))


def refused_examples(page, folder):
    for block in (token for token in tokens(page) if token.type == "fence"):
        for line in COMMAND.findall(block.content):
            try:
                check_command(line)
            except InputError as error:
                yield f"twostream {line}: {error}"
        if block.info == "yaml" and block.content.partition(":")[0] in Recipe.model_fields:
            (folder / "example.yaml").write_text(block.content, encoding="utf-8")
            try:
                load_recipe(str(folder / "example.yaml"))
            except InputError as error:
                yield f"{block.content}{error}"


@each_page
def test_every_link_leads_somewhere(page):
    assert list(broken_links(page)) == []


@each_page
def test_every_command_and_recipe_is_accepted(page, tmp_path, monkeypatch):
    # A recipe imports the fusion that it names, which would import torch.
    monkeypatch.setattr("twostream.models.fusion_specs.load_plugin", lambda path: object)
    assert list(refused_examples(page, tmp_path)) == []


def test_mistakes_in_a_page_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `run` command\n"
        "[good](#the-run-command) [far](https://example.org) [a](#run) ![b](gone.png)\n"
        "```console\n"
        "$ twostream run clips train.epochs=2 > log  # good\n"
        "$ twostream run clips \\\n  train.epoch=2\n"
        "$ twostream run clip\n"
        "$ cat a.ts | twostream watch MODEL - --speedy\n"
        "```\n"
        "```yaml\nmodel: {fusoin: late}\n```\n"
    )
    assert list(broken_links(page)) == ["#run", "gone.png"]
    causes = ("train.epoch", "no recipe or file called 'clip'", "argument --speedy", "model.fusoin")
    for cause, refusal in zip(causes, refused_examples(page, tmp_path), strict=True):
        assert cause in refusal
