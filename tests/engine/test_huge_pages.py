"""Weights share slabs of memory, and each comes and goes by itself."""

import mmap
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest

from glowcfg.engine.huge_pages import weight_bytes
from glowcfg.engine.memory import ALIGNMENT, address_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="slabs are for Linux")


def in_a_new_thread(function):
    """Which has no slab yet."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def filled(count, value):
    array = weight_bytes(count)
    array[:] = value
    return array


def test_arrays_keep_their_values_while_their_neighbours_come_and_go():
    random, views = np.random.default_rng(0), {}
    for value in range(1, 100):
        count = int(random.integers(1, 2**21))
        array = filled(count, value)
        assert array.size == count and address_of(array) % ALIGNMENT == 0
        views[value] = array[1:].view(np.int8)[::-1]  # only a view of a view is left
        if value % 2:
            del views[random.choice(list(views))]
    assert all((view == value).all() for value, view in views.items())


def test_an_array_gives_back_its_own_pages_and_the_last_gives_back_the_slab():
    first, second = in_a_new_thread(lambda: (filled(200_001, 1), filled(200_001, 2)))
    slab = weakref.ref(first.base.obj)
    assert second.base.obj is slab() and slab()[200_000] == 1
    del first
    assert not any(slab()[:200_001]) and (second == 2).all()
    del second
    assert slab() is None


def test_weights_find_memory_where_a_whole_slab_does_not(monkeypatch):
    monkeypatch.setattr("glowcfg.engine.huge_pages._Slab", Mock(side_effect=OSError("no memory")))
    array = in_a_new_thread(lambda: filled(200 * mmap.PAGESIZE, 3))
    assert array.size == 200 * mmap.PAGESIZE and (array == 3).all()
