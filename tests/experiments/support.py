"""What the tests of experiments on programs share."""

from pathlib import Path


def alive(pids):
    """Those of the processes in a file that still run."""

    def runs(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
        except OSError:
            return False

    return [pid for pid in Path(pids).read_text().split() if runs(pid)]
