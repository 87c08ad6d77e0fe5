"""Standard output carries the result, and standard error everything else. Users' text stays text on both."""

import errno
import io
import json
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from glowcfg.phrases import printable

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text


def console(stderr: bool = False) -> "Console":
    """A rich console that reads no markup or emoji codes."""
    from rich.console import Console  # late, like all of rich, since JSON and exports do without it

    class PipeAwareConsole(Console):
        def on_broken_pipe(self) -> None:
            raise OSError(errno.EPIPE, "closed")  # rich would exit with 1, which means "they differ"

    return PipeAwareConsole(stderr=stderr, markup=False, emoji=False, highlight=False)


def text(value: object, style: str = "") -> "Text":
    """One line of anyone's text, with its control characters spelt out."""
    from rich.text import Text

    return Text(printable(str(value)), style)


def table(*headings: str, right: tuple[str, ...] = ()) -> "Table":
    """A table that folds long cells, where rich would cut them. `right` names the columns of numbers."""
    from rich import box
    from rich.table import Table

    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    drawn.show_header = any(headings)
    for heading in headings:
        drawn.add_column(heading, overflow="fold", justify="right" if heading in right else "left")
    return drawn


def spell_out_unwritable() -> None:
    """Has standard output escape what its encoding lacks, as standard error does, and not fail."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def print_file(content: str) -> None:
    """Prints what will be read back as a file, and so has to be UTF-8 whatever the terminal is."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    sys.stdout.write(content)


def print_json(document: object) -> None:
    sys.stdout.write(json.dumps(document, indent=2) + "\n")


def show(wants_json: bool, document: object, draw: Callable[["Console"], object]) -> None:
    """Prints a result as JSON, or has `draw` show it on standard output."""
    if wants_json:
        print_json(document)
    else:
        draw(console())


def note(message: str, label: str = "") -> None:
    """A message on standard error, after a label such as `warning`. It is not wrapped."""
    lines = "\n".join(map(printable, message.split("\n")))
    if label and sys.stderr.isatty():
        from rich.text import Text

        style = "bold red" if label == "error" else "bold yellow"
        console(stderr=True).print(Text.assemble((f"{label}: ", style), lines), soft_wrap=True)
    else:
        print(f"{label}: {lines}" if label else lines, file=sys.stderr)
