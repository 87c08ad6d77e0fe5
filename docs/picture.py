"""Draws the README's picture from real output: python docs/picture.py"""

import io
import os
import re
import subprocess
import sys
from pathlib import Path

from rich.console import Console
from rich.text import Text

COMMANDS = [
    "FLAGS_cpu_threads=4 glowcfg explain cpu.threads cpu.threads=2",
    "glowcfg run example:cnn fp16.clip_to_fp16=true",
    "glowcfg check example:overflow fp16=convert",
]
WIDTH = 100

console = Console(record=True, width=WIDTH, file=io.StringIO())
environ = os.environ | {"PATH": str(Path(sys.executable).parent), "FORCE_COLOR": "1", "COLUMNS": str(WIDTH)}
for command in COMMANDS:
    done = subprocess.run(command, shell=True, capture_output=True, text=True, env=environ)
    warnings = re.findall("warning: .*", done.stderr)
    console.print(Text(f"$ {command}", "bold green"), Text.from_ansi(done.stdout.rstrip()), sep="\n")
    console.print(*(Text(line, "yellow") for line in warnings), end="\n\n" if warnings else "\n")
picture = console.export_svg(title="glowcfg", unique_id="demo")
Path(__file__).with_name("demo.svg").write_text(re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL))
