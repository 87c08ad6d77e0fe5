import json

from tests.effects.table import Case, logged, row
from tests.engine.runtime.support import devices

SPLIT = Case(given=devices(2, 40))
ALWAYS = "Every model has a graph to write."


def requests_in(path):
    return sum(event["name"] == "HostManager::runNetwork" for event in json.loads(path.read_text()))


@row("debug.num_debug_traces_per_dump", 2, Case(given={"debug.dump_debug_traces": True}), idle=Case())
def starts_a_new_file(off, on):
    for trial in (off, on) * 4:
        trial.network.run(trial.inputs)
    runs = [[requests_in(path) for _, path in sorted(trial.files.items())] for trial in (off, on)]
    assert runs == [[5], [2, 2, 1]]


@row("debug.dump_debug_traces", True, SPLIT, idle="Every run can be traced.")
def traces_each_device(off, on):
    events = json.loads(on.files["glow-trace-mlp-0.json"].read_text())
    assert len({event["tid"] for event in events if event["name"] == "DeviceManager::run"}) == 2
    assert not off.files


@row("debug.log_partition", False, SPLIT, idle=Case())
def keeps_quiet(off, on):
    assert [line.split(":")[0] for line in logged(off)] == ["Partition mlp_part1", "Partition mlp_part2"]
    assert logged(on) == []


@row("debug.dump_partition", True, SPLIT, idle=ALWAYS)
def draws_the_partitions(off, on):
    parts = ["partitionLogicalID0__mlp_part1__CPU.dot", "partitionLogicalID1__mlp_part2__CPU.dot"]
    assert sorted(on.files) == ["DAG.dot", *parts] and not off.files
    assert "p0 -> p1" in on.files["DAG.dot"].read_text()


@row("debug.dump_compilation_log", True, idle=ALWAYS)
def logs_the_passes(off, on):
    assert json.loads(on.files["mlp_compilation_log.json"].read_text())["passes"] and not off.files


@row("debug.dump_backend_specific_ir_json", True, Case(given={"onnxifi.backend_name": "NNPI"}), idle=ALWAYS)
def writes_the_devices_network(off, on):
    assert json.loads(on.files["backend_specific_ir_mlp.json"].read_text())["layers"] and not off.files


@row("debug.dump_graph", True, idle=ALWAYS)
def draws_the_final_graph(off, on):
    assert on.files["final_graph_CPU_mlp.dot"].read_text().count("MatMul") == 3 and not off.files


@row("debug.dump_graph_path", "graphs/run1_", Case(given={"debug.dump_graph": True}), idle=Case())
def moves_the_graph(off, on):
    assert (list(off.files), list(on.files)) == (
        ["final_graph_CPU_mlp.dot"],
        ["graphs/run1_final_graph_CPU_mlp.dot"],
    )


@row("debug.dump_initial_loaded_graph", True, Case(lambda: "example:cnn"), idle=ALWAYS)
def draws_the_graph_before_any_pass(off, on):
    assert "BatchNormalization" in on.files["initial_graph__cnn.dot"].read_text()
    assert "BatchNormalization" not in on.nodes and not off.files
