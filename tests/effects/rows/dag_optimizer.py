from tests.effects.table import Case, assert_same_outputs, row
from tests.engine.runtime.support import branches, on_devices

ENABLED = {"dag_optimizer.enabled": True}
PLACEMENT = "dag_optimizer.placement_tagging_algorithm"
PARALLELIZATION = "dag_optimizer.parallelization_tagging_algorithm"
TWO = {"generic.num_devices": 2}


@row(
    "dag_optimizer.enabled",
    True,
    Case(branches, TWO | {PLACEMENT: "EarliestFinish"}),
    idle=Case(branches, TWO),
)
@row(PLACEMENT, "EarliestFinish", Case(branches, TWO | ENABLED), idle=Case(branches, TWO))
def gives_each_branch_a_device(off, on):
    assert on_devices(off.report) == [[0]]
    assert [each["devices"] for each in on.partitions if "MatMul" in each["nodes"]] == [[0], [1]]
    assert_same_outputs(off, on)


@row(
    "dag_optimizer.num_parallel_chunks",
    4,
    Case(given=ENABLED | {PARALLELIZATION: "Data"}),
    idle=Case(given=ENABLED),
)
@row(
    PARALLELIZATION,
    "Model",
    Case(given=ENABLED | {"dag_optimizer.num_parallel_chunks": 4}),
    idle=Case(given=ENABLED),
)
def splits_the_products(off, on):
    assert (off.nodes["MatMul"], on.nodes["MatMul"]) == (3, 12)
    assert_same_outputs(off, on)
