from tests.effects.table import Case, assert_same_outputs, row
from tests.engine.runtime.support import recommender, weight_bytes


@row(
    "fp32.convert_fused_scale_offset_to_fp32",
    True,
    Case(recommender, {"quantization.tables": "int4"}),
    idle=Case(recommender),
)
def adds_four_bytes_to_each_row(off, on):
    assert weight_bytes(on) - weight_bytes(off) == 4 * (4 * 64)
    assert_same_outputs(off, on, 0.01)
