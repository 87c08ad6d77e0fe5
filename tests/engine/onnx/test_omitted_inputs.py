"""An input that a node needs, and that onnx's checker lets a model leave out."""

import onnx.parser
import pytest

import glowcfg
from glowcfg.engine import ir
from tests.effects.table import model, normal


@pytest.mark.parametrize("op_type", ["Max", "Min", "Sum", "Mean", "Concat <axis = 0>"])
@pytest.mark.parametrize("operands", ['x, "", x', 'x, ""'])
def test_a_variadic_list_has_no_gaps(op_type, operands):
    source = model(f"m (float[3] x) => (float[N] y) {{ y = {op_type} ({operands}) }}")
    with pytest.raises(glowcfg.ModelError, match=r"node 'y' .*input 2 is omitted"):
        glowcfg.compile(source).run({"x": normal(3)})


def test_a_functions_caller_omits_only_what_its_body_can_do_without():
    def calling(body):
        return onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 20, "own" : 1]>
            m (float[3] x) => (float[3] y) {{ y = own.F ("", x) }}
            <domain: "own", opset_import: ["" : 20]>
            F (extra, x) => (y) {{ y = {body} }}""")

    x = normal(3)
    assert glowcfg.compile(calling("Clip (x, extra)")).run({"x": x})["y"].tolist() == x.tolist()
    with pytest.raises(glowcfg.ModelError, match=r"\(Add\): its input 1 is omitted"):
        glowcfg.compile(calling("Add (extra, x)")).run({"x": x})


def test_an_omitted_operand_never_becomes_a_number():
    with pytest.raises(glowcfg.Error, match="an operand is missing"):
        ir.Splat(ir.Type(ir.ElemKind.FLOAT, (3,)), None)
