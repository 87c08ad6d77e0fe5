import json
from pathlib import Path

import numpy as np

from tests.effects.table import Case, assert_same_outputs, model, normal, row
from tests.engine.backends.devices import EXAMPLES, build_library

ON_NNPI = {"onnxifi.backend_name": "NNPI"}
IN_HALF = ON_NNPI | {"fp16.convert_to_fp16": True}
DUMPING = ON_NNPI | {"nnpi.dump_compiler_data": True}
IN_FOUR = ON_NNPI | {"nnpi.num_parallel_chunks": 4}
IA = {"nnpi.enable_custom_ia_kernels": True}
PATH = "nnpi.injected_ia_op_kernel_path"


def network_of(trial):
    [path] = (path for name, path in trial.files.items() if name.startswith("icet_file_"))
    return json.loads(path.read_text())


def layers(trial, type):
    return [layer for layer in network_of(trial)["layers"] if layer["type"] == type]


def wide():
    text = "m (float[2, 8] x) => (float[2, 600] y) { fc = Gemm (x, w, b)  y = Relu (fc) }"
    return model(text, w=normal(8, 600), b=normal(600))


def batch_product():
    return model("m (float[2, 3, 4] a, float[2, 4, 5] b) => (float[2, 3, 5] y) { y = MatMul (a, b) }")


def columns():
    return model(
        "m (float[4096, 1] a, float[4096, 1] b) => (float[4096, 2] y) { y = Concat <axis = 1> (a, b) }"
    )


def lookup(length, width):
    text = f"""m (int64[3, {length}] indices) => (float[3, {width}] y) {{
        rows = Gather (table, indices)  y = ReduceSum <keepdims = 0> (rows, axes)
    }}"""
    return lambda: model(text, table=normal(50, width), axes=[1])


def regrouping():
    return model("m (float[4, 6] x) => (float[8, 3] y) { y = Reshape (x, shape) }", shape=[8, 3])


def sine():
    return model("m (float[7] x) => (float[7] y) { y = Sin (x) }")


def example_library():
    path = Path("ia_kernels.so")
    return str(path) if path.exists() else build_library(EXAMPLES / "ia_kernels.c", path)


@row("nnpi.num_parallel_chunks", 4, Case(wide, ON_NNPI), idle=Case(sine, {}))
def splits_the_layer_and_its_activation(off, on):
    assert (off.nodes["FullyConnected"], on.nodes["FullyConnected"], on.nodes["Relu"]) == (1, 4, 4)
    assert_same_outputs(off, on)


@row("nnpi.model_parallel_split_alignment", 256, Case(wide, IN_FOUR | DUMPING), idle=Case(wide, ON_NNPI))
def aligns_the_pieces(off, on):
    def widths(trial):
        tensors = network_of(trial)["tensors"]
        return [tensors[layer["outputs"][0]]["dims"][1] for layer in layers(trial, "fully_connected")]

    assert (widths(off), widths(on)) == ([150] * 4, [256, 256, 88])
    assert_same_outputs(off, on)


@row("sparsenn.parallelize_reshape_on_batch_dim", False, Case(regrouping, IN_FOUR), idle=Case(wide, IN_FOUR))
def keeps_the_reshape_whole(off, on):
    assert (off.nodes["Reshape"], on.nodes["Reshape"]) == (4, 1)
    assert_same_outputs(off, on)


@row("nnpi.lower_all_batch_matmul", True, Case(batch_product, IN_HALF), idle=Case(batch_product, ON_NNPI))
def lowers_a_batch_product_that_the_device_has(off, on):
    assert off.nodes["BatchMatMul"] == 1 and "BatchMatMul" not in on.nodes and on.nodes["MatMul"] == 2
    assert_same_outputs(off, on, 1e-3)


@row("nnpi.disable_transforms", True, Case(columns, ON_NNPI), idle=Case(wide, ON_NNPI))
def joins_long_columns_as_they_are(off, on):
    assert "Transpose" in off.nodes and "Transpose" not in on.nodes
    assert_same_outputs(off, on)


@row("nnpi.accept_unary_sls", True, Case(lookup(4, 1), ON_NNPI), idle=Case(lookup(4, 2), ON_NNPI))
def takes_a_table_of_one_column(off, on):
    assert "nnpi.accept_unary_sls=true" in off.error
    np.testing.assert_allclose(on.output, normal(50, 1)[on.inputs["indices"]].sum(1), atol=1e-5)


@row("nnpi.specialize_all_one_sls", True, Case(lookup(1, 4), DUMPING), idle=Case(lookup(2, 4), ON_NNPI))
def gathers_bags_of_one(off, on):
    marks = [layers(trial, "lookup")[0]["parameters"]["length_type"] for trial in (off, on)]
    assert marks == ["NNPI_LENGTH_VARIABLE", "NNPI_LENGTH_ALL_ONE"]
    assert (off.kernels, on.kernels) == (["bag_edges", "bags"], ["gather"])
    assert_same_outputs(off, on)


@row("nnpi.enable_custom_dsp_kernels", True, Case(wide, DUMPING), idle=Case(batch_product, ON_NNPI))
def runs_relu_on_the_dsp(off, on):
    assert [len(layers(trial, "custom_dsp")) for trial in (off, on)] == [0, 1]
    assert (off.kernels, on.kernels) == (["gemm"], ["gemm", "map"])
    assert_same_outputs(off, on)


WITH_LIBRARY = Case(sine, lambda: ON_NNPI | {PATH: example_library()})


@row(PATH, example_library, Case(sine, ON_NNPI | IA), idle=Case(wide, ON_NNPI | IA))
@row("nnpi.enable_custom_ia_kernels", True, WITH_LIBRARY, idle=Case(wide, ON_NNPI))
def runs_the_users_kernel(off, on):
    assert "no Sin operator" in off.error
    np.testing.assert_allclose(on.output, np.sin(on.inputs["x"]), atol=1e-6)


@row("nnpi.dump_compiler_data", True, Case(wide, ON_NNPI), idle=Case(wide))
def writes_the_compiled_network(off, on):
    assert not off.files
    assert [layer["type"] for layer in network_of(on)["layers"]] == ["fully_connected", "activation", "copy"]


ON_DSP = ON_NNPI | {"nnpi.enable_custom_dsp_kernels": True}


@row("nnpi.dump_custom_kernel_files", True, Case(wide, ON_DSP), idle=Case(wide, ON_NNPI))
def writes_the_kernels(off, on):
    [listing] = on.files.values()
    assert not off.files and "function relu" in listing.read_text()


@row("nnpi.use_per_partition_icet_config", True, Case(wide, DUMPING), idle=Case(wide))
def compiles_a_partition_by_its_own_file(off, on):
    on.out.mkdir()
    config = on.out / f"icet_config_{off.partitions[0]['name']}.json"
    config.write_text('{"NNPI_NormalizeLayerNames": 1}')
    assert_same_outputs(off, on)
    config.unlink()
    assert [layers(trial, "fully_connected")[0]["name"] for trial in (off, on)] == ["fc", "FullyConnected_0"]
