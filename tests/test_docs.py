"""Runs the manual's examples, a page at a time.

A command must exit with 0, or with 2 if the page shows its error, or as its comment `# exit N` says. A block
after `<!-- not run: REASON -->` is left out. In one after `<!-- varies: REASON -->`, fractions may be any.
"""

import math
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT, uses_hydra_main

BLOCK = re.compile(r"(?:<!-- (.*) -->\n)?```(\w+)\n((?:.*\n)*?)```")
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
ENVIRON = os.environ | {
    "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    "COLUMNS": "80",
    "PYTHONUNBUFFERED": "1",
}


FRACTION = r"\d+\.\d+(?:e[-+]\d+)?|\de-\d+"


def outline(text):
    """A table's spacing follows its widest number, so only the words count."""
    lines = (" ".join(re.sub("─+", "─", line).split()) for line in text.splitlines())
    return "".join(f"\n{line}" for line in lines if line) + "\n"


def is_shown(shown, printed, varies=False):
    """`...` stands for anything but a traceback. Fractions need only be close, as processors differ."""
    parts = [re.split(f"({FRACTION})", part) for part in outline(shown).split("...")]
    pattern = ".*".join(f"({FRACTION})".join(map(re.escape, part[::2])) for part in parts)
    found = re.search(pattern.replace("\\\n.*\\\n", "\n(?:.*\n)?"), outline(printed), re.DOTALL)
    if not found or "Traceback (most recent call last)" in printed:
        return False
    fractions = zip((it for part in parts for it in part[1::2]), found.groups(), strict=True)
    return varies or all(math.isclose(float(a), float(b), rel_tol=0.02, abs_tol=1e-6) for a, b in fractions)


def checked(command, output=""):
    stated = re.search(r"# exit (\d+)", command)
    status = stated[1] if stated else 2 if re.search(r"(?m)^error: ", output) else 0
    return f"{command}\nstatus=$?; [ $status = {status} ] || {{ echo status $status, not {status}; exit 1; }}"


def run_page(blocks, folder):
    """Runs the commands in one shell, and pairs what the page shows of each with what it printed."""
    script, shown = [], []
    for note, language, text in blocks:
        if language == "sh":
            script += map(checked, text.replace("\\\n", "").splitlines())
        elif language == "console":
            for command, output in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", text):
                script += ["printf '\\f'", checked(command, output), "printf '\\f'"]
                shown.append((output, note.startswith("varies: ")))
    done = subprocess.run(
        ["bash", "-c", "\n".join(["exec 2>&1", *script])],
        cwd=folder,
        env=ENVIRON,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "Traceback (most recent call last)" not in done.stdout, done.stdout
    return zip(shown, done.stdout.split("\f")[1::2], strict=True)


@pytest.mark.parametrize(
    ("printed", "matches"),
    [
        ("a\nerror  0.501\nb", True),
        ("error 0.7", False),
        ("fault 0.5", False),
        ("Traceback (most recent call last):\nerror 0.5", False),
    ],
)
def test_what_counts_as_shown(printed, matches):
    assert is_shown("...\nerror 0.5\n...", printed) == matches


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings], file


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_examples(page, tmp_path, request):
    text = page.read_text("utf-8")
    if "@hydra.main(" in text:
        request.applymarker(uses_hydra_main)
    folder = shutil.copytree(ROOT / "docs/examples", tmp_path / "examples")
    blocks = []
    for note, language, block in BLOCK.findall(text):
        if note.startswith("examples/"):
            assert block == (ROOT / "docs" / note).read_text("utf-8")
        elif not note.startswith("not run: "):
            blocks.append((note, language, block))
    wrong = [
        f"{shown}\n!=\n{printed}"
        for (shown, varies), printed in run_page(blocks, folder)
        if shown and not is_shown(shown, printed, varies)
    ]
    assert not wrong, "\n\n".join(wrong)
    for program in (block for _, language, block in blocks if language == "python"):
        done = subprocess.run([sys.executable, "-c", program], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
