"""Glow's string of backend options, and the YAML file that it may name."""

from glowcfg.files import user_path
from glowcfg.sources.data_file import read_data

FILE_KEY = "loadBackendSpecificOptions"


def parse_backend_options(text: str) -> dict[str, str]:
    """The map that `k1=v1,k2=v2` stands for.

    As in Glow, nothing is trimmed. A file that it names adds its own.
    """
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
    if FILE_KEY in options:
        path = user_path(options.pop(FILE_KEY))
        for key, value in read_data(path, dict[str, str]).items():
            if options.setdefault(key, value) != value:
                raise ValueError(f"it gives {key} another value than {path} does.")
    return options
