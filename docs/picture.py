"""Draws the README's picture from real output: python docs/picture.py"""

import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.text import Text

COMMANDS = [
    "glowcfg explain model.optimizer.lr --tree hydra_project/configs -cn train experiment=large",
    "glowcfg run --app training/train.py +max_epochs=3",
    "glowcfg check example:overflow fp16=convert",
]
WIDTH = 100

console = Console(record=True, width=WIDTH, file=io.StringIO())
environ = os.environ | {"PATH": str(Path(sys.executable).parent), "FORCE_COLOR": "1", "COLUMNS": str(WIDTH)}
for command in COMMANDS:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(Path(__file__).with_name("examples"), folder, dirs_exist_ok=True)
        done = subprocess.run(command, shell=True, capture_output=True, text=True, env=environ, cwd=folder)
    warnings = re.findall("warning: .*", done.stderr)
    console.print(Text(f"$ {command}", "bold green"), Text.from_ansi(done.stdout.rstrip()), sep="\n")
    console.print(*(Text(line, "yellow") for line in warnings), end="\n\n" if warnings else "\n")
picture = console.export_svg(title="glowcfg", unique_id="demo")
Path(__file__).with_name("demo.svg").write_text(re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL))
