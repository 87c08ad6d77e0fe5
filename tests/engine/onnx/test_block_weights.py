"""Models whose weights are quantized in blocks, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import glowcfg
from tests.engine.onnx.support import (
    INTERPRETER,
    assemble,
    assert_close,
    compiled,
    exported,
    imported,
    ints,
    normal,
    one_node,
    oracle,
    run,
)

INT4, UINT4 = ml_dtypes.int4, ml_dtypes.uint4
SETUPS = ((), ("pipeline=none",), INTERPRETER)


def steps(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max + 1, shape).astype(dtype)


def microsoft(op_type, *operands, **attributes):
    model, inputs = one_node(op_type, *operands, domain="com.microsoft", **attributes)
    model.opset_import.add(domain="com.microsoft", version=1)
    return model, inputs


def assert_matches(model, inputs, tolerance=1e-5):
    expected = oracle(model, inputs)
    for setup in SETUPS:
        assert_close(run(model, inputs, *setup), expected, tolerance)
    network = compiled(model)
    network.run(inputs)
    assert not network.report["numpy_steps"]
    return network


def nbits(bits=4, size=32, depth=80, count=24, zeros=None, dtype=np.float32, lead=(2, 3), **changes):
    blocks = -(-depth // size)
    operands = {
        "A": normal(*lead, depth).astype(dtype),
        "B": steps(np.uint8, count, blocks, size * bits // 8),
        "scales": (normal(count, blocks) / 2**bits).astype(dtype),
        "zero_points": {
            None: None,
            "packed": steps(np.uint8, count, -(-blocks * bits // 8)),
            "floats": (normal(count, blocks, seed=1) + 2 ** (bits - 1)).astype(dtype),
        }[zeros],
        "g_idx": None,
        "bias": None,
    }
    operands = [changes.pop(name, default) for name, default in operands.items()]
    attributes = {"K": depth, "N": count, "bits": bits, "block_size": size} | changes
    return microsoft("MatMulNBits", *operands, **attributes)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("size", [16, 32, 128])
@pytest.mark.parametrize("zeros", [None, "packed"])
def test_matmul(bits, size, zeros):
    assert "BlockQuantizedMatMul" in assert_matches(*nbits(bits, size, zeros=zeros)).report["nodes"]


@pytest.mark.parametrize(
    "form",
    [
        {"zeros": "floats"},
        {"bias": normal(24)},
        {"lead": (1, 1), "bias": normal(24)},
        {"lead": (0, 3)},
        {"fed": 4, "zeros": "packed"},
        {"scales": normal(24 * 3), "zero_points": steps(np.uint8, 24 * 2)},
        {"g_idx": np.arange(80, dtype=np.int32) // 32},
        {"g_idx": np.arange(96, dtype=np.int32) % 3, "depth": 96, "zeros": "floats"},
        {"B": np.zeros((0, 3, 16), np.uint8), "bias": normal(24)},
        {"accuracy_level": 1},
    ],
    ids=lambda form: " ".join(form),
)
def test_the_forms_of_matmul(form):
    assert_matches(*nbits(**form))


def test_matmul_in_float16():
    assert_matches(*nbits(dtype=np.float16, zeros="packed"), tolerance=2e-3)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("size", [16, 32, 64])
def test_only_accuracy_level_4_rounds_the_input_and_as_onnx_runtime_does(bits, size):
    exact, *others, rounded = (run(*nbits(bits, size, accuracy_level=level))[0] for level in range(5))
    assert all(np.array_equal(each, exact) for each in others)
    assert 1e-3 < np.abs(rounded - exact).max() / np.abs(exact).max() < 2e-2
    assert_matches(*nbits(bits, size, accuracy_level=4), tolerance=1e-4)


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ({"B": steps(np.uint8, 24, 3, 15)}, r"B has shape \[24, 3, 15\]; expected \[24, 3, 16\]"),
        ({"B": steps(np.uint8, 23, 3, 16)}, "B has shape"),
        ({"B": steps(np.int8, 24, 3, 16)}, "B must be uint8"),
        ({"scales": normal(71)}, r"scales has shape \[71\]; expected \[24, 3\] or \[72\]"),
        ({"scales": normal(3, 24)}, "scales has shape"),
        ({"scales": normal(24, 3).astype(np.float16)}, "scales must have the type of A"),
        ({"zero_points": steps(np.uint8, 24, 3)}, r"zero_points has shape \[24, 3\]; expected \[24, 2\]"),
        ({"zero_points": ints(1)}, "zero_points must be uint8"),
        ({"bias": normal(23)}, "bias has shape"),
        ({"g_idx": np.full(80, 3, np.int32)}, "from 0 to 2"),
        ({"K": 96}, "the last axis of A"),
        ({"N": 2**40}, "B has shape"),
        ({"N": -1}, "positive sizes"),
        ({"bits": 3}, "bits is 3"),
        ({"block_size": 24}, "block_size is 24"),
        ({"block_size": 2**62}, "B has shape"),
        ({"accuracy_level": 5}, "accuracy_level is 5"),
        ({"weight_prepacked": 1}, "weight_prepacked is not supported"),
    ],
    ids=lambda each: " ".join(each) if isinstance(each, dict) else "",
)
def test_a_bad_matmul_is_named(form, words):
    with pytest.raises(glowcfg.ModelError, match=rf"node 'subject' \(MatMulNBits\): .*{words}"):
        run(*nbits(**form))


def dequantized(dtype, reader, axis=0, size=32, has_zero=True, shape=(80, 24), scale_type=np.float32):
    """A model of a blocked DequantizeLinear, whose result `w` goes to the given node."""
    blocks = tuple(-(-each // size) if at == axis % len(shape) else each for at, each in enumerate(shape))
    constants = {"q": steps(dtype, *shape), "s": normal(*blocks).astype(scale_type)}
    constants |= {"z": steps(dtype, *blocks)} if has_zero else {}
    op_type, operands, attributes, x = reader
    nodes = [
        helper.make_node("DequantizeLinear", list(constants), ["w"], "subject", axis=axis, block_size=size),
        helper.make_node(op_type, operands, ["y"], **attributes),
    ]
    constants |= {"b": normal(shape[0])} if "b" in operands else {}
    return assemble(nodes, {"x": x}, constants=constants), {"x": x}


MATMUL = ("MatMul", ["x", "w"], {}, normal(2, 3, 80))
GEMM = ("Gemm", ["x", "w", "b"], {"transB": 1}, normal(3, 24))
GATHER = ("Gather", ["w", "x"], {}, ints(0, 79, -1, 5).reshape(2, 2))
ADD = ("Add", ["x", "w"], {}, normal(1))


@pytest.mark.parametrize("dtype", [INT4, UINT4, np.int8, np.uint8])
@pytest.mark.parametrize("has_zero", [False, True])
@pytest.mark.parametrize(
    ("reader", "axis", "kind"),
    [(MATMUL, 0, "BlockQuantizedMatMul"), (GEMM, -1, "BlockQuantizedMatMul"), (GATHER, 1, "BlockDequantize")],
    ids=["MatMul", "Gemm", "Gather"],
)
def test_dequantized_weights_stay_packed(dtype, has_zero, reader, axis, kind):
    assert kind in assert_matches(*dequantized(dtype, reader, axis, 16, has_zero)).report["nodes"]


@pytest.mark.parametrize(
    "form",
    [
        {"reader": MATMUL, "axis": 1},
        {"reader": MATMUL, "size": 5},
        {"reader": MATMUL, "size": 48},
        {"reader": MATMUL, "size": 4096},
        {"reader": GATHER},
        {"reader": ADD},
        {"reader": ADD, "shape": (3, 35, 5), "axis": 1},
    ],
)
def test_other_blocks_and_readers(form):
    assert_matches(*dequantized(INT4, **form))


def test_dequantized_in_float16():
    reader = (*MATMUL[:3], MATMUL[3].astype(np.float16))
    network = assert_matches(*dequantized(UINT4, reader, scale_type=np.float16), tolerance=2e-3)
    assert "BlockQuantizedMatMul" in network.report["nodes"]


@pytest.mark.parametrize("place", ["external", "int32_data", "Constant"])
def test_wherever_the_four_bits_are_stored(tmp_path, place):
    model, inputs = dequantized(INT4, MATMUL, shape=(80, 25))
    expected, stored = oracle(model, inputs), model.graph.initializer[0]
    if place == "int32_data":
        stored.int32_data.extend(stored.raw_data)
        stored.ClearField("raw_data")
    if place == "Constant":
        model.graph.node.insert(0, helper.make_node("Constant", [], ["q"], value=stored))
        del model.graph.initializer[0]
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=place == "external", size_threshold=0)
    network = compiled(tmp_path / "m.onnx")
    assert_close(list(network.run(inputs).values()), expected)
    assert "BlockQuantizedMatMul" in network.report["nodes"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: nbits(depth=512, count=256),
        lambda: dequantized(INT4, (*MATMUL[:3], normal(1, 512)), has_zero=False, shape=(512, 256)),
    ],
    ids=["MatMulNBits", "DequantizeLinear"],
)
def test_a_weight_takes_five_bits(make):
    (partition,) = assert_matches(*make()).report["partitions"]
    assert partition["weight_bytes"] == pytest.approx(512 * 256 * 5 / 8, rel=0.01)


@pytest.mark.parametrize("device", ["NNPI", "Habana"])
@pytest.mark.parametrize("make", [lambda: nbits(zeros="packed"), lambda: dequantized(np.int8, MATMUL)])
def test_a_device_without_the_kernels_gets_floats(device, make):
    model, inputs = make()
    assert_close(run(model, inputs, f"onnxifi.backend_name={device}"), oracle(model, inputs), 2e-3)


@pytest.mark.parametrize("make", [lambda: nbits(accuracy_level=4), lambda: gather(INT4)])
def test_a_new_shape_needs_no_compile(make):
    model, inputs = make()
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "count"
    network = compiled(model)
    for count in (2, 7, 30):
        longer = {name: np.resize(each, (count, *each.shape[1:])) for name, each in inputs.items()}
        assert_close(list(network.run(longer).values()), oracle(model, longer), 1e-4)
    assert network.report["compiles"] == 1


def test_four_bits_of_the_wrong_size():
    model, inputs = dequantized(INT4, MATMUL)
    model.graph.initializer[0].raw_data += b"\0"
    with pytest.raises(glowcfg.ModelError, match=r"tensor 'q': .* needs 960 bytes, but the model holds 961"):
        run(model, inputs)


@pytest.mark.parametrize("index", [1, 2], ids=["scales", "zero points"])
def test_blocks_without_their_scales(index):
    model, inputs = dequantized(INT4, MATMUL)
    stored = model.graph.initializer[index]
    stored.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(stored)[:2], stored.name))
    with pytest.raises(glowcfg.ModelError, match=r"node 'subject' .* of shape \[3, 24\]"):
        run(model, inputs)


def test_four_bits_are_not_taken_for_eight():
    model, inputs = one_node("QuantizeLinear", normal(4) * 100, np.float32(1), np.zeros((), INT4))
    with pytest.raises(
        glowcfg.ModelError, match=r"node 'subject' \(QuantizeLinear\): its input 'x2' has 4 bits"
    ):
        run(model, inputs)


def test_a_cast_reads_four_bits():
    assert_matches(*one_node("Cast", steps(INT4, 3, 5), fed=0, to=TensorProto.FLOAT))


def gather(
    dtype, bits=4, shape=(10, 48), has_zero=False, indices=GATHER[3] % 10 - 3, scales=None, **attributes
):
    per_byte, axis = 8 // bits if dtype is np.uint8 else 1, attributes.get("quantize_axis", 1) % len(shape)
    blocks = [-(-each // 32) if at == axis else each for at, each in enumerate(shape)]
    constants = {
        "data": steps(dtype, *shape[:-1], shape[-1] // per_byte),
        "scales": normal(*blocks) if scales is None else scales,
    }
    constants |= {"zero": steps(dtype, *blocks[:-1], -(-blocks[-1] // per_byte))} if has_zero else {}
    names = ["data", "x", *list(constants)[1:]]
    attributes |= {"domain": "com.microsoft", "bits": bits, "block_size": 32}
    node = helper.make_node("GatherBlockQuantized", names, ["y"], "subject", **attributes)
    model = assemble([node], {"x": indices}, constants=constants)
    model.opset_import.add(domain="com.microsoft", version=1)
    return model, {"x": indices}


@pytest.mark.parametrize(
    ("dtype", "bits"), [(INT4, 4), (UINT4, 4), (np.uint8, 2), (np.uint8, 4), (np.uint8, 8)]
)
@pytest.mark.parametrize("has_zero", [False, True])
def test_gather(dtype, bits, has_zero):
    network = assert_matches(*gather(dtype, bits, (10, 80), has_zero))
    assert "BlockDequantize" in network.report["nodes"]


@pytest.mark.parametrize(
    "form",
    [
        {"dtype": INT4, "shape": (40, 12), "quantize_axis": 0},
        {"dtype": INT4, "shape": (40, 12), "quantize_axis": 0, "gather_axis": 1},
        {"dtype": UINT4, "shape": (3, 10, 64), "quantize_axis": -1, "gather_axis": 1},
        {"dtype": np.uint8, "shape": (10, 3, 64), "quantize_axis": 2},
        {"dtype": np.uint8, "indices": ints(10, 3, -11, -10)},
        {"dtype": np.uint8, "indices": np.array(3, np.int32)},
        {"dtype": np.uint8, "scales": normal(10, 2).astype(np.float16)},
    ],
    ids=lambda form: " ".join(form),
)
def test_the_forms_of_gather(form):
    assert_matches(*gather(has_zero=True, **form), tolerance=1e-3 if "scales" in form else 1e-6)


def test_a_table_without_its_scales_is_named():
    with pytest.raises(
        glowcfg.ModelError, match=r"node 'subject' .* scales has shape \[9, 2\]; expected \[10, 2\]"
    ):
        run(*gather(np.uint8, scales=normal(9, 2)))


@pytest.mark.parametrize(
    "make",
    [
        lambda: nbits(zeros="packed"),
        lambda: nbits(8, accuracy_level=4),
        lambda: nbits(zeros="floats", accuracy_level=4),
        lambda: nbits(fed=3),
        lambda: gather(INT4, has_zero=True),
    ],
)
def test_both_forms_of_export(make):
    model, inputs = make()
    expected, function = run(model, inputs), imported(model, inputs).function
    standard = exported(function, custom_ops=False)
    onnx.checker.check_model(standard, full_check=True)
    assert_close(oracle(standard, inputs), expected)
    assert_close(run(standard, inputs), expected)
    assert_close(run(exported(function, custom_ops=True), inputs), expected)
