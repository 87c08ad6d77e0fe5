"""Pooling over regions of interest."""

from glowcfg.engine.ir.enums import PoolingMode
from glowcfg.engine.ir.node import Computation, Node, op
from glowcfg.engine.ir.types import Dims, Type


@op
class ROIAlign(Computation):
    """Divides each box (x1, y1, x2, y2) of an NHWC image into `bins`, and pools bilinear samples of each.

    As in ONNX, MAX takes the largest of the weighted pixels that the samples are made of.
    """

    input: Node
    boxes: Node
    batch_indices: Node  # the image of each box
    mode: PoolingMode
    bins: Dims  # rows and columns
    sampling_ratio: int = 0  # samples along each side of a bin; 0 is one for each pixel
    spatial_scale: float = 1.0  # pixels for each unit of the boxes
    aligned: bool = False  # pixel centres lie at halves; otherwise at integers, and a box spans at least one

    def infer(self) -> Type:
        self.require(
            self.input.type.rank == 4 and 0 not in self.input.dims[1:3], "the input must be NHWC images"
        )
        self.require(self.boxes.dims[1:] == (4,), "each box needs four coordinates")
        indexed = self.batch_indices.dims == self.boxes.dims[:1] and self.batch_indices.type.kind.is_integer
        self.require(indexed, "each box needs an integer batch index")
        self.require(len(self.bins) == 2 and min(self.bins) > 0, "there must be rows and columns of bins")
        self.require(self.sampling_ratio >= 0, "the sampling ratio must not be negative")
        return self.input.type.with_dims(self.boxes.dims[0], *self.bins, self.input.dims[3])
