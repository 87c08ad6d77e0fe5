"""A sweep on a real Slurm cluster. `make test-slurm` starts one."""

import json
import re

import pytest

from tests.workflows.experiments import GLOWCFG, TWELVE_POINTS, quick_processes, started, untimed

__all__ = ["quick_processes"]

pytestmark = pytest.mark.slurm


def test_twelve_points_give_the_same_rows_on_slurm(tmp_path):
    def rows(*settings):
        arguments = "example:dlrm", *TWELVE_POINTS, "--seconds=0.05", "--format=json", *settings
        done = started(*GLOWCFG, "sweep", *arguments, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    on_slurm = rows("hydra/launcher=submitit_slurm", "hydra.launcher.timeout_min=5", "--out=slurm")
    assert len(on_slurm) == 12 and all(row["ok"] for row in on_slurm)
    assert untimed(on_slurm) == untimed(rows("--out=here"))
    jobs = started("scontrol", "show", "jobs").stdout
    assert len(re.findall(r"JobName=glowcfg\b", jobs)) == jobs.count("JobState=COMPLETED") == 12
