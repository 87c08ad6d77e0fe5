"""Glow's string of backend options, and the YAML file that it may name."""

from pathlib import Path

from glowcfg.files import user_path
from glowcfg.flags.yamlfile import read_yaml
from glowcfg.problems import Problems, warn

FILE_KEY = "loadBackendSpecificOptions"


def parse_backend_options(text: str) -> dict[str, str]:
    """The map that `k1=v1,k2=v2` stands for. As in Glow, nothing is trimmed and a file replaces the rest."""
    options: dict[str, str] = {}
    for item in text.split(",") if text else ():
        key, equals, value = item.partition("=")
        if not (key and value):
            lack = (
                "is empty"
                if not item
                else "has no `=`"
                if not equals
                else f"has no {'value' if key else 'key'}"
            )
            raise ValueError(f"expected key=value items with commas between them, but {item!r} {lack}.")
        if options.setdefault(key, value) != value:
            raise ValueError(f"it gives {key} two values.")
    if FILE_KEY not in options:
        return options
    path = options.pop(FILE_KEY)
    if options:
        warn(f"{path} replaces all other backend options, so these have no effect: {', '.join(options)}.")
    return _read_options(user_path(path))


def _read_options(path: Path) -> dict[str, str]:
    problems = Problems()
    options = {}
    for key, node in read_yaml(path).entries.items():
        if isinstance(node.content, str) and not node.is_null:
            options[key] = node.content
        else:
            problems.add(f"{path}:{node.line}", f"the backend option {key} needs one value.")
    problems.refuse()
    return options
