"""Glow's string of backend options, and the YAML file that it may name."""

from glowcfg.files import user_path
from glowcfg.sources.data_file import read_data

FILE_KEY = "loadBackendSpecificOptions"


def parse_backend_options(text: str) -> dict[str, str]:
    """The map that `k1=v1,k2=v2` stands for.

    As in Glow, nothing is trimmed. A file that it names adds its own.
    """
    if not text:
        return {}
    options: dict[str, str] = {}
    for item in text.split(","):
        key, _, value = item.partition("=")
        if not (key and value):
            raise ValueError(
                f"expected key=value items with commas between them, but {item!r} {_lack(item)}."
            )
        if options.setdefault(key, value) != value:
            raise ValueError(f"it gives {key} two values.")
    if FILE_KEY in options:
        path = user_path(options.pop(FILE_KEY))
        for key, value in read_data(path, dict[str, str]).items():
            if options.setdefault(key, value) != value:
                raise ValueError(f"it gives {key} another value than {path} does.")
    return options


def _lack(item: str) -> str:
    if not item:
        return "is empty"
    if "=" not in item:
        return "has no `=`"
    return "has no key" if item.startswith("=") else "has no value"
