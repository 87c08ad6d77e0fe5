"""What a model says of its inputs and outputs, before any dimension is bound."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class TensorSpec:
    name: str
    dtype: np.dtype[Any]
    dims: tuple[int | str, ...] | None  # a size or a symbol for each axis; None if even the rank is open
    optional: bool = False  # an input for which the model holds a default

    def __str__(self) -> str:
        return f"{self.dtype.name}[{'...' if self.dims is None else ', '.join(map(str, self.dims))}]"
