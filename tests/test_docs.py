"""Runs the manual's examples, a page at a time. A block after `<!-- not run: REASON -->` is left out."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT, uses_hydra_main

BLOCK = re.compile(r"(?:<!-- (.*) -->\n)?```(\w+)\n((?:.*\n)*?)```")
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
ENVIRON = os.environ | {
    "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    "COLUMNS": "80",
    "PYTHONUNBUFFERED": "1",
}


def pattern(shown):
    """`...` stands for anything. Fractions differ among processors, and with them the spacing."""
    parts = (re.escape(part) for part in outline(shown).split("..."))
    return re.compile(".*".join(parts).replace("\\\n.*\\\n", "\n(?:.*\n)?"), re.DOTALL)


def outline(text):
    lines = (
        " ".join(re.sub(r"\d+\.\d+(e-\d+)?|\de-\d+|─+", "#", line).split()) for line in text.splitlines()
    )
    return "".join(f"\n{line}" for line in lines if line) + "\n"


def run_page(blocks, folder):
    """Runs the commands in one shell, and pairs what the page shows of each with what it printed."""
    script, shown = [], []
    for language, text in blocks:
        if language == "sh":
            lines = text.replace("\\\n", "").splitlines()
            script += [f"{line}\n[ $? = {int('# exit 1' in line)} ] || exit" for line in lines]
        elif language == "console":
            for command, output in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", text):
                check = "" if "error: " in output else "[ $? != 2 ] || exit 2"
                script += ["printf '\\f'", command, check, "printf '\\f'"]
                shown.append(output)
    done = subprocess.run(
        ["bash", "-c", "\n".join(["exec 2>&1", *script])],
        cwd=folder,
        env=ENVIRON,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    return zip(shown, done.stdout.split("\f")[1::2], strict=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, request):
    text = page.read_text("utf-8")
    if "@hydra.main(" in text:
        request.applymarker(uses_hydra_main)
    for target in re.findall(r"\]\(([^)#:]*)(?:#[^)]*)?\)", text):
        assert (page.parent / target).exists(), target

    folder = shutil.copytree(ROOT / "docs/examples", tmp_path / "examples")
    blocks = []
    for note, language, block in BLOCK.findall(text):
        if note.startswith("examples/"):
            assert block == (ROOT / "docs" / note).read_text("utf-8")
        elif not note.startswith("not run: "):
            blocks.append((language, block))
    for shown, printed in run_page(blocks, folder):
        assert not shown or pattern(shown).search(outline(printed)), f"{shown}\n!=\n{printed}"
    for program in (block for language, block in blocks if language == "python"):
        done = subprocess.run([sys.executable, "-c", program], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
