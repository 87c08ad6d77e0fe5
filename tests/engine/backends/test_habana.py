import numpy as np
import pytest

import glowcfg
from glowcfg.engine import ir
from glowcfg.engine.ir import ElemKind
from tests.engine.backends.devices import Compiled
from tests.engine.passes.graphs import conv, i8, q, x, y

ON_HABANA = {"onnxifi.backend_name": "Habana"}


@pytest.mark.parametrize("model", ["example:cnn", "example:dlrm"])
def test_the_examples_agree_with_the_interpreter(model):
    network = glowcfg.compile(model, glowcfg.GlowConfig(ON_HABANA))
    inputs = network.seeded_inputs()
    expected = glowcfg.compile(model, glowcfg.compose(["preset=reference"])).run(inputs)
    for name, values in network.run(inputs).items():
        np.testing.assert_allclose(values, expected[name], atol=1e-5)
    assert {each["backend"] for each in network.report["partitions"]} == {"Habana"}


def test_a_convolution_takes_in_a_relu_and_no_other_activation():
    image = x(1, 4, 4, 2)
    kinds = Compiled(ir.Relu(conv(image)), ir.Tanh(conv(image)), kind="Habana", optimized=True).check().kinds
    assert (kinds["Relu"], kinds["Tanh"]) == (0, 1)


def test_batch_products_stay_whole_and_clips_do_not():
    kinds = Compiled(ir.Clip(ir.BatchMatMul(x(2, 3, 4), y(2, 4, 5)), -1, 1), kind="Habana").check().kinds
    assert (kinds["BatchMatMul"], kinds["Clip"]) == (1, 0)


def test_it_computes_in_8_bits():
    Compiled(conv(q(1, 4, 4, 2), quantization=i8(0.5, 3)), kind="Habana").check(error=0.5)


def test_int64_keeps_its_range():
    big = x(2, kind=ElemKind.INT64)
    Compiled(ir.Add(big, big), kind="Habana").check(x=[2**40, -1])


def test_float16_is_refused_with_the_flag_that_asked_for_it():
    with pytest.raises(glowcfg.Error, match=r"Habana .* node '\w+' .* float16 .*fp16.convert_to_fp16=false"):
        glowcfg.compile("example:cnn", glowcfg.GlowConfig(ON_HABANA | {"fp16.convert_to_fp16": True}))


def test_an_operator_that_it_lacks_is_refused():
    with pytest.raises(ir.GraphError, match=r"Habana device cannot run node 'wave' \(Sin\).*=CPU"):
        Compiled(ir.Sin(x(3)).named("wave"), kind="Habana")
