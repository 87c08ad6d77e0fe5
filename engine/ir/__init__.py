"""The typed graph. Everything is gathered here, so that other code can write `ir.Transpose`."""

# ruff: noqa: F403
from glowcfg.engine.ir.enums import *
from glowcfg.engine.ir.function import *
from glowcfg.engine.ir.hashing import *
from glowcfg.engine.ir.layouts import *
from glowcfg.engine.ir.node import *
from glowcfg.engine.ir.ops.elementwise import *
from glowcfg.engine.ir.ops.embeddings import *
from glowcfg.engine.ir.ops.indexing import *
from glowcfg.engine.ir.ops.movement import *
from glowcfg.engine.ir.ops.products import *
from glowcfg.engine.ir.ops.quantized import *
from glowcfg.engine.ir.ops.rare import *
from glowcfg.engine.ir.ops.reductions import *
from glowcfg.engine.ir.ops.regions import *
from glowcfg.engine.ir.ops.resizing import *
from glowcfg.engine.ir.ops.tables import *
from glowcfg.engine.ir.ops.windows import *
from glowcfg.engine.ir.payload import *
from glowcfg.engine.ir.printers import *
from glowcfg.engine.ir.signature import *
from glowcfg.engine.ir.storage import *
from glowcfg.engine.ir.types import *
from glowcfg.engine.ir.verify import *
from glowcfg.engine.ir.visitor import *
