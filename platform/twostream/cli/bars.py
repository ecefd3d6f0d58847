"""The plan of stages and a bar for each meter, redrawn at the foot of a terminal."""

import time
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from typing import TextIO

from rich.console import Console, Group
from rich.file_proxy import FileProxy
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from twostream.cli.command import printable
from twostream.progress import Plan, Reporter, clock

_BAR_WIDTH = 20


def draw_bars(stream: TextIO, reporter: Reporter) -> ExitStack | None:
    """They stay until the result is closed. None if this terminal cannot redraw its lines."""
    console = Console(file=stream, markup=False, emoji=False, highlight=False)
    if not console.is_interactive:
        return None
    output = _OtherOutput(console, stream, reporter)
    live = Live(
        console=console,
        get_renderable=lambda: _view(reporter),
        refresh_per_second=2,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    drawing = ExitStack()
    for context in (live, redirect_stdout(output), redirect_stderr(output)):
        drawing.enter_context(context)
    return drawing


def _view(reporter: Reporter) -> Group:
    parts: list[Table | Text] = []
    for meter in reporter.meters[:]:
        if meter.total:
            bar = ProgressBar(meter.total, meter.done, _BAR_WIDTH)
            row = Table.grid(*(Column(no_wrap=True) for _ in range(3)), padding=(0, 1), expand=True)
            row.add_column(no_wrap=True, ratio=1)  # Only the note gives way on a narrow screen.
            figures = f"{meter.share:>4}  {meter.timing} "
            row.add_row(_line(meter.title), bar, _line(figures), _line(meter.note, "dim"))
            parts.append(row)
        else:
            parts.append(_line(str(meter)))
    plan = reporter.plan
    return Group(*([_stages(plan)] if plan else []), *parts)


def _stages(plan: Plan) -> Text:
    stages = [
        Text(f"[{stage}]", "bold") if at == plan.at else Text(stage, "green" * (at < plan.at))
        for at, stage in enumerate(plan.stages)
    ]
    return Text(" > ").join(stages).append(f"  {clock(time.monotonic() - plan.began)}", "dim")


def _line(text: str, style: str = "") -> Text:
    return Text(printable(text).replace("\n", " "), style, no_wrap=True, overflow="ellipsis")


class _OtherOutput(FileProxy):
    """Prints above the bars. A library's own bar, as of a download, becomes a meter's note."""

    def __init__(self, console: Console, stream: TextIO, reporter: Reporter) -> None:
        super().__init__(console, stream)
        self._reporter = reporter

    def write(self, text: str) -> int:
        if not text.startswith("\r"):
            return super().write(text)
        for meter in self._reporter.meters[-1:]:
            counts = text.strip().split("|")  # tqdm draws its bar between two of these.
            meter.note = " ".join(counts[::2])
        return len(text)
