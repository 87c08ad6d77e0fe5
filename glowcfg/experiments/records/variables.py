"""The environment variables that a Hydra program's config reads, and which of them a record may hold."""

import json
import os
import re

from glowcfg.schema.definition import MASK

#: Its group is the variable's name.
READ = re.compile(r"(?<=\$\{)\s*oc\.env:\s*([A-Za-z_]\w*)")
SECRET_NAME = re.compile(r"(?i)key|token|secret|pass|pwd|pin|auth|cred")
_NUMBER_OR_SWITCH = re.compile(r"(?i)[-+]?\d{1,7}(\.\d*)?(e[-+]?\d+)?|true|false|null|")


def variables_read_by(written: object) -> dict[str, str | None]:
    """None for one that is not set. Hydra does not say which are secrets, so any that could be is masked."""
    names = dict.fromkeys(READ.findall(json.dumps(written)))
    return {name: _as_recorded(name, os.environ.get(name)) for name in names}


def _as_recorded(name: str, value: str | None) -> str | None:
    if value is None or (os.sep in value and os.path.exists(value)):  # noqa: PTH110 (Path raises on a long name)
        return value
    return value if _NUMBER_OR_SWITCH.fullmatch(value) and not SECRET_NAME.search(name) else MASK
