"""Each fuzzer damages a valid input in a few places. The only outcomes allowed are success and a refusal."""

import io
import re
import signal
import warnings
import zipfile
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from copy import deepcopy
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, currently_in_test_context, given, note, settings, strategies

import glowcfg
from glowcfg.engine.commands.main import main
from tests.effort import IS_LONG

TESTS = Path(__file__).parents[2]

NUMBERS = ["0", "1", "-1", "2", "3", "7", "64", "0x10", "010", "1_0", "1.5", "-0.0", "1e-45", "1e39", "1e999"]
NUMBERS += ["nan", "inf", "²", "٣", "2147483647", "4294967295", "4294967296", "9" * 19, "9" * 400, "9" * 5000]
# None starts with a slash, so that a flag which takes it for a path writes inside the test's folder.
WORDS = [
    "",
    " ",
    "a",
    "A",
    "a,b",
    "a,,",
    "a=b",
    "null",
    "~",
    "~nobody_",
    "true",
    "???",
    "[]",
    "{}",
    "[[a]]",
    ".",
]
WORDS += ["{a: b}", "${a}", "${oc.env:a}", "!!binary a", "<<", "é图😀", "\x1b[2J", "[/b]", "%s{0}", "a" * 300]
WORDS += ["\0", "\udc80", '"\\ud800"', '"\\0"', '"\\U99999999"', "CPU", "NNPI", "Relu", "DCE"]
MARKS = [*"\n\r\t :,=-+#@$%&*!?|>'\"\\[]{}()\ufeff\x85\u2028", "\n  ", "- ", "---\n", "&a ", "*a", "${", "--"]
_TOKEN = re.compile(r"\w+|\s+|.", re.DOTALL)
_HANG_SECONDS = 120  # an example takes well under one


def fuzzed(quick, long):
    """Gives the test a `random`, for so many examples. Only the long form takes new seeds each time."""
    options = settings(
        max_examples=long if IS_LONG else quick,
        derandomize=not IS_LONG,
        phases=[Phase.generate],  # a few changes to a small sample are small already
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    with_random = given(random=strategies.randoms(use_true_random=True))
    return lambda test: options(with_random(_failing_on_a_hang()(test)))


@contextmanager
def _failing_on_a_hang():
    earlier = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the example hangs"))
    signal.alarm(_HANG_SECONDS)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, earlier)


@contextmanager
def only_refusals():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            yield
        except glowcfg.Error as error:
            assert str(error).strip()


def _note(text):
    if currently_in_test_context():
        note(text)


def command(*arguments, program=main):
    """Runs the program. Its streams are as strict as the real ones, which refuse a lone surrogate."""
    _note(f"glowcfg {arguments!r:.2000}")
    out = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    err = io.TextIOWrapper(io.BytesIO(), "utf-8", "backslashreplace", write_through=True)
    with redirect_stdout(out), redirect_stderr(err), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        status = program(arguments)
    assert status in (0, 1) or (status == 2 and err.buffer.getvalue())
    return status


def written(name, content):
    _note(f"{name}: {content!r:.5000}")
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode(errors="surrogateescape") if isinstance(content, str) else content)
    return name


def few(random):
    return range(random.choice([1, 1, 1, 2, 2, 4]))


def damaged_text(text, random):
    for _ in few(random):
        by_line = random.random() < 0.25
        parts = (text.splitlines(keepends=True) if by_line else _TOKEN.findall(text)) or [""]
        at = random.randrange(len(parts))
        part, other = parts[at], random.choice(parts)
        choices = ["", other, part + other, part * 2, part.swapcase(), random.choice(MARKS) + part]
        if not by_line:
            choices += random.choices(NUMBERS if part[:1].isdigit() else WORDS + NUMBERS, k=6)
        parts[at] = random.choice(choices)
        text = "".join(parts[: at + 1] if random.random() < 0.03 else parts)
    return text


def damaged_bytes(content, random):
    content = bytearray(content)
    for _ in few(random):
        at, source = (random.randrange(len(content) + 1) for _ in range(2))
        size = random.choice([1, 1, 1, 1, 2, 4, 8])
        same_size = [random.randbytes(size), b"\xff" * size, bytes(size), content[source : source + size]]
        content[at : at + size] = random.choice([*same_size * 3, b"", random.randbytes(9)])
    return bytes(content[: random.randrange(len(content) + 1)] if random.random() < 0.03 else content)


def damaged_archive(content, random, damage):
    """A sound zip archive, one of whose members is damaged or missing. The checksums would hide the rest."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as whole, zipfile.ZipFile(result, "w") as archive:
        victim = random.choice(whole.namelist())
        for name in whole.namelist():
            if name != victim or random.random() < 0.9:
                archive.writestr(
                    name, damage(whole.read(name), random) if name == victim else whole.read(name)
                )
    return result.getvalue()


def damaged_tree(tree, random):
    """Lists and mappings, as of JSON or YAML, with some members dropped, doubled, renamed or replaced."""
    tree = deepcopy(tree)
    for _ in few(random):
        holder = tree
        while holder:
            key = random.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not (holder[key] and isinstance(holder[key], dict | list)) or random.random() < 0.2:
                _damage_member(holder, key, random)
                break
            holder = holder[key]
    return tree


def _damage_member(holder, key, random):
    value, word, roll = holder[key], random.choice(WORDS), random.random()
    numbers = [0, 1, -1, 2, 3, 2**31 - 1, 2**32 - 1, 2**63, 10**400, 0.5, 1e38, -1e38, float("nan")]
    if roll < 0.1:
        del holder[key]
    elif roll < 0.2 and isinstance(holder, dict):
        holder[word] = holder.pop(key)
    elif roll < 0.2:
        holder.append(deepcopy(value))
    elif roll < 0.7 and isinstance(value, int | float | str):
        holder[key] = {bool: not value, str: word}.get(type(value), random.choice(numbers))
    else:
        holder[key] = random.choice(
            [None, True, word, random.choice(numbers), [], {}, [value], {word: value}]
        )
