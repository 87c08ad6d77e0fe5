"""Ill-scaled inputs: far from zero, constant, huge, tiny, or with values that dwarf the rest."""

import numpy as np


def ill_scaled(rng, batch):
    """The batch, with some of its float tensors spoilt. None if it has none."""
    floats = [name for name, array in batch.items() if array.dtype.kind == "f" and array.size]
    if not floats:
        return None
    chosen = {rng.choice(floats), *(name for name in floats if rng.random() < 0.3)}
    with np.errstate(all="ignore"):
        return {name: _spoilt(rng, array) if name in chosen else array for name, array in batch.items()}


def _spoilt(rng, array):
    limit = min(float(np.finfo(array.dtype).max), float(np.finfo(np.float32).max))
    spoil = rng.choice((_offset, _constant, _scaled, _with_outlier, _with_outlier, _with_huge_line))
    return np.asarray(np.clip(spoil(rng, array.astype(np.float64)), -limit, limit), array.dtype)


def _offset(rng, values):
    return rng.choice((288, -1e4, 101_325)) + values * rng.choice((0.1, 1))


def _constant(rng, values):
    return np.full_like(values, rng.choice((0, 0.1, 9999.9, -1e7 / 3)))


def _scaled(rng, values):
    return values * rng.choice((1e-6, 1e4, 1e12, 1e25, 1e35))


def _marker(rng):
    return rng.choice((-9999, 1e5, 1e8, 1e8, 1e20, -3.4e38))


def _with_outlier(rng, values):
    values.flat[rng.randrange(values.size)] = _marker(rng)
    return values


def _with_huge_line(rng, values):
    """Such as all the channels of one pixel, or one row of a batch."""
    along = rng.randrange(max(values.ndim, 1))
    line = tuple(
        slice(None) if axis == along else rng.randrange(size) for axis, size in enumerate(values.shape)
    )
    values[line] = _marker(rng) * (values[line] if rng.random() < 0.5 else 1)
    return values
