"""Dealing a function out to devices: the cost model, the schemes and the provisioner."""

from glowcfg.engine.partition.cards import Card, NodeLists, is_mixed
from glowcfg.engine.partition.dag import Dag, Partition
from glowcfg.engine.partition.schemes import partition

__all__ = ["Card", "Dag", "NodeLists", "Partition", "is_mixed", "partition"]
