"""No selection or order of passes, and no choice of lowerings, changes what a graph computes."""

import os
import random

import pytest

from glowcfg.engine import ir
from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.journal import Journal
from glowcfg.engine.passes import Target, optimize, pipeline_file
from glowcfg.engine.passes.names import GLOW_PASSES
from glowcfg.engine.passes.pipeline import Convergence, DceMode, Entry, Pipeline
from tests.engine.passes.graphs import assert_same_outputs, function_of
from tests.engine.passes.random_graphs import GraphMaker

SEEDS = range(int(os.environ.get("GLOWCFG_RANDOM_GRAPHS", "300")))
BATCH = 50


def random_flags(rng, path):
    flags = {"generic.sink_tanh_below_concat": rng.random() < 0.5, "pipeline.hoist_tanh_above_split": True}
    match rng.randrange(3):
        case 0:
            flags["pipeline.disable"] = rng.sample(GLOW_PASSES, rng.randrange(30))
        case 1:
            names = rng.sample(GLOW_PASSES, 25)
            entries = (Entry(name, rng.choice(list(Convergence)), dce=DceMode.NONE) for name in names)
            path.write_text(pipeline_file.dumps(Pipeline(tuple(entries))))
            flags["pipeline.file"] = path
    return flags


@pytest.mark.parametrize("first", SEEDS[::BATCH])
def test_outputs_never_change(first, tmp_path):
    changed = 0
    for seed in range(first, first + BATCH):
        rng = random.Random(seed)
        outputs = GraphMaker(seed).outputs()
        lowered = {kind for kind in sorted(ir.KINDS) if random.Random(f"{seed}{kind}").random() < 0.3}
        target = Target("test", lambda node, kinds=lowered: node.kind in kinds, lambda *nodes: True)
        original, edited = function_of(*outputs), function_of(*outputs)
        try:
            runs = optimize(edited, GlowConfig(random_flags(rng, tmp_path / "p.yaml")), target, Journal())
            assert_same_outputs(original, edited, error=1e-4, seed=seed)
        except Exception as error:
            error.add_note(f"seed {seed}\n{ir.to_text(original)}{ir.to_text(edited)}")
            raise
        changed += any(run.fired for run in runs)
    assert changed > BATCH / 2
