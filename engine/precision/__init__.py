"""Precision: conversion to float16, profiling, and the quantization of nodes and embedding tables."""

from glowcfg.engine.precision.stages import Conversion, Precision

__all__ = ["Conversion", "Precision"]
