"""A profile names its model by a hash, which therefore stays the same from one release to the next."""

import onnx.parser

from glowcfg.engine.onnx import load_model
from glowcfg.engine.onnx.identity import model_hash


def test_the_hash_does_not_depend_on_how_an_operator_is_imported():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 23]>
        m (float[2, 3] x, float[3] scale) => (float[2, 3] y) {
            a = RMSNormalization <epsilon = 0.5> (x, scale)  y = MeanVarianceNormalization <axes = [1]> (a)
        }""")
    assert model_hash(load_model(model)) == 0xD0CE33F3248D1E27
