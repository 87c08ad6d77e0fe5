"""Masking secrets in text, and telling them by their looks where no flag declares them."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from glowcfg.schema.definition import MASK

# No pattern is compiled before it is needed, since every program imports this.
# The first ones match a key's words in lower case, with `_` between the words and `.` between the steps.
_SERVICE = (
    "api|access|auth|secret|private|license|encryption|signing|master|account|app|client|subscription"
    "|aws|azure|hf|wandb|comet|neptune|openai|anthropic"
)
_ACCOUNT = (
    "db|database|sql|mysql|pg|postgres|mongo|redis|smtp|mail|email|ftp|ssh|ldap|http|proxy|server"
    "|user|admin|root|auth|login|account"
)
_SECRET_WORD = (
    r"(?:passw(?:or)?d|passphrase|apikey|(?<![a-z])(?:secret|credential|pwd|authorization|webhook(?:_url)?"
    rf"|(?:{_SERVICE})[_.]key|(?:{_ACCOUNT})[_.](?:pass|pw)))s?"
)
_ENDS_AS_SECRET = rf"{_SECRET_WORD}\d*$"
#: Such as `db_password_prod`, or anything under `secrets`.
_HOLDS_SECRET = rf"{_SECRET_WORD}(?:_\w+$|(?<=s)\.)"
_TELLS_OF_SECRET = r"[_.](?:file|path|dir|name|env|var|type|mode|method|header|field|provider)$"
#: Most keys that end so are no secrets, as `sort_key` and `forward_pass` are not. The value decides.
_DOUBTFUL = r"(?<![a-z])(?:key|token|pass|pw|pin|auth|dsn|sig|signature|cookie)$"
_TOKEN = r"(?<![a-z])token$"
_VOCABULARY = (
    "pad|padding|[bes]os|eo[dt]|unk|unknown|sep|cls|class|mask|start|end|stop|blank|space|special"
    "|think|image|img|video|audio|lang|task|placeholder|instance|initializer|prefix|suffix|first|last|next"
    "|per|mean"
)
_VOCABULARY_KEY = rf"(?<![a-z])(?:{_VOCABULARY})_token$"
_VOCABULARY_VALUE = rf"(?i){_VOCABULARY}|\s*<.*>\s*|\[.*\]|-?\d{{1,7}}|\W+"
_UUID = r"[\da-f]{8}(?:-[\da-f]{4}){3}-"

#: Each one's group is a secret, whatever the key: in a URL, in a header, or as well-known services issue it.
_IN_ANY_TEXT = (
    r"://[^\s/:@]*:([^\s/]+)@",
    r"https?://([^\s/:@]+):?@",
    r"\bBearer ([\w.~+/=-]+)",
    r"\b((?:hf_|gh[opsu]_|github_pat_|glpat-|sk-|xox[abp]-)[\w-]{0,40}?[A-Za-z\d]{20}[\w-]*)",
)
#: A name and then its value: in a query, a connection string, a command line or a mapping.
_NAME = r"""(?:(?<![\w.-])([\w.-]++)\s*=|[{,]\s*["']?([\w.-]++)["']?\s*:|(?<!\S)--([\w-]++) (?!-))\s*"""
_VALUE = r"""'[^']*'|"[^"]*"|\$?\{[^}]*\}|\[[^\]]*\]|[^\s,;&'"}\]]*"""
_DEFAULT_OF_VARIABLE = r"\$\{\s*oc\.env:\s*(\w+)\s*,([^${}]+)\}"
_INTERPOLATION = r"(?<!\\)\$\{"
_NO_VALUES = ("", "???", "null", "none", "true", "false", "[]", "{}", MASK)
_DISTINCTIVE_LENGTH = 6


def masked(text: str, secrets: Iterable[object]) -> str:
    """A short secret, such as a PIN, is masked only where it stands alone, and not within other numbers."""
    for secret in sorted(filter(None, map(str, secrets)), key=len, reverse=True):
        for spelling in (repr(secret)[1:-1], secret):
            pattern = re.escape(spelling)
            if len(secret) < _DISTINCTIVE_LENGTH:
                pattern = rf"(?<![^\W_])(?<!\d\.){pattern}(?![^\W_]|\.\d)"
            text = re.sub(pattern, MASK, text)
    return text


def masked_setting(setting: str) -> str:
    """A setting as it is typed, such as `+db.password=S` or `--token S`, without what looks secret in it."""
    name, separator, value = setting.partition("=" if "=" in setting.partition(" ")[0] else " ")
    if not re.fullmatch(r"[+~\w.@/\[\]-]+", name):
        return masked(setting, secrets_in("", setting))
    return name + separator + masked(value, secrets_in(name, value))


def secrets_in(key: str, text: str) -> Iterator[str]:
    """The value of a key, if that looks like a secret, or else the parts of it that do."""
    text = _unquoted(text)
    if _is_secret(key, text):
        yield text
        return
    for pattern in _IN_ANY_TEXT:
        yield from (found for found in re.findall(pattern, text) if _is_literal(found))
    for found in re.finditer(_NAME, text):
        name = "".join(found.groups(""))
        value = re.compile(_VALUE).match(text, found.end()) if _is_suspect(name) else None
        if value and _is_secret(name, _unquoted(value[0])):
            yield _unquoted(value[0])
    for variable, default in re.findall(_DEFAULT_OF_VARIABLE, text):
        if _is_secret(key, _unquoted(default)) or _is_secret(variable, _unquoted(default)):
            yield _unquoted(default)


def may_be_secret(name: str, text: str) -> bool:
    """A stricter test, for what comes from outside the config and so was never written down in it."""
    is_doubtful = bool(re.search(_DOUBTFUL, _words_of(name))) and not is_path(text)
    return is_doubtful or any(secrets_in(name, text))


@lru_cache(maxsize=1024)
def _is_suspect(key: str) -> bool:
    return any(re.search(pattern, _words_of(key)) for pattern in (_SECRET_WORD, _DOUBTFUL))


def _is_secret(key: str, text: str) -> bool:
    if not _is_suspect(key):
        return False
    words = _words_of(key)
    if re.search(_ENDS_AS_SECRET, words):
        is_secret = True
    elif re.search(_HOLDS_SECRET, words):
        is_secret = not re.search(_TELLS_OF_SECRET, words) and not re.fullmatch(r"[-+.\de]+", text)
    elif re.search(_TOKEN, words):
        is_secret = not re.search(_VOCABULARY_KEY, words) and not re.fullmatch(_VOCABULARY_VALUE, text)
    else:
        is_secret = bool(re.search(_DOUBTFUL, words) and _looks_random(text))
    return is_secret and _is_literal(text) and not is_path(text)


def _looks_random(text: str) -> bool:
    runs = re.findall(r"[A-Za-z0-9]{16,}", text)
    return any(not run.isalpha() and not run.isdigit() for run in runs) or bool(re.search(_UUID, text))


def _words_of(key: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", key).lower()


def _is_literal(text: str) -> bool:
    return text.lower() not in _NO_VALUES and not re.search(_INTERPOLATION, text)


def is_path(text: str) -> bool:
    return os.sep in text and os.path.exists(text)  # noqa: PTH110 (Path raises on a long name)


def _unquoted(text: str) -> str:
    """Escapes stay, so that the result is still a part of the text."""
    quoted = re.fullmatch(r"""\s*(['"])(.*)\1\s*""", text, re.DOTALL)
    return quoted[2] if quoted else text
