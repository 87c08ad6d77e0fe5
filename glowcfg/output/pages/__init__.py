"""Self-contained HTML pages. Templates escape all that they are given, and a page may load nothing."""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from glowcfg.files import replacing
from glowcfg.phrases import counted, printable, size


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__name__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"bytes": size, "counted": counted}
    return environment


def render(template: str, title: str, **data: Any) -> str:
    return _environment().get_template(template).render(title=title, **data)


def write_page(path: Path, page: str) -> None:
    with replacing(path) as stream:
        stream.write(page.encode(errors="backslashreplace"))
