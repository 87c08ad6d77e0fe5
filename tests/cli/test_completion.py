"""Presses Tab in real shells, on a terminal, with nothing on the PATH: so no Python can start."""

import os
import pty
import select
import shutil
import subprocess
import sys

import pytest

from tests.composition.support import write

#: What is typed, and the arguments that the line holds after Tab.
CASES = {
    "expl": "explain",
    "flags generic.num_d": "flags generic.num_devices=",
    "flags --glow_num_dev": "flags --glow_num_devices=",
    "flags --noglow_log_p": "flags --noglow_log_partition",
    "fp16=cl": "fp16=clip",
    "config onnxifi.backend_name=Int": "config onnxifi.backend_name=Interpreter",
    "config --glow_onnxifi_backend=Hab": "config --glow_onnxifi_backend=Habana",
    "config debug.dump_graph=t": "config debug.dump_graph=true",
    "config debug.dump_graph=f": "config debug.dump_graph=false",
    "flags --chan": "flags --changed",
    "config --format fl": "config --format flagfile",
    "flags --group spa": "flags --group sparsenn",
    "explain runtime.cpu_": "explain runtime.cpu_memory",
    "explain glow_cpu_mem": "explain glow_cpu_memory",
    "config ++cpu.thr": "config ++cpu.threads=",
    "config --config-dir mine +preset=ow": "config --config-dir mine +preset=own",
    "completion z": "completion zsh",
    "config num_dev": "config generic.num_devices=",
    "config --config-dir mine preset=ow": "config --config-dir mine preset=own",
    "config --config zeb": "config --config zebra.yaml",
    "config --config-dir 'my files' preset=zo": "config --config-dir my files preset=zoned",
    "config --config-dir my\\ files preset=zo": "config --config-dir my files preset=zoned",
    "run example:ov": "run example:overflow",
    "validate zeb": "validate zebra.yaml",
}
RECORDER = 'glowcfg() { echo "$*" >> lines; }; source ./script'
STARTS = {
    "bash": (["--norc", "--noprofile"], RECORDER),
    "zsh": (["-f"], f"autoload compinit; compinit -u -D; {RECORDER}"),
    "fish": (["--no-config"], 'function glowcfg; echo "$argv" >> lines; end; source ./script'),
}


def type_into(command, lines, home):
    """Types each line once the shell has answered the one before."""
    terminal, device = pty.openpty()
    environ = {"TERM": "dumb" if "fish" in command[0] else "vt100", "HOME": str(home), "PATH": os.defpath}
    # An interactive shell wants the terminal as its controlling one.
    login = [sys.executable, "-c", "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"]
    shell = subprocess.Popen([*login, *command], stdin=device, env=environ)
    try:
        for number, line in enumerate(lines):
            os.write(terminal, f"{line}\necho done-{number}''-done\n".encode())
            seen = b""
            while f"done-{number}-done".encode() not in seen:
                assert select.select([terminal], [], [], 30)[0], seen.decode(errors="replace")
                seen += os.read(terminal, 65536)
    finally:
        shell.kill()
        shell.wait()
        os.close(terminal)
        os.close(device)


@pytest.mark.parametrize("name", STARTS)
def test_tab_completes(run, name, tmp_path):
    shell = shutil.which(name)
    if shell is None:
        pytest.skip(f"{name} is not installed")
    write("script", run("completion", name).out.encode())
    write("mine/preset/own.yaml", "cpu: {threads: 1}")
    write("my files/preset/zoned.yaml", "cpu: {threads: 1}")
    write("zebra.yaml", "")
    options, start = STARTS[name]
    no_path = "set PATH /absent" if name == "fish" else "PATH=/absent"
    type_into([shell, *options, "-i"], [start, no_path, *(f"glowcfg {typed}\t" for typed in CASES)], tmp_path)
    assert dict(zip(CASES, (tmp_path / "lines").read_text().splitlines(), strict=True)) == CASES
