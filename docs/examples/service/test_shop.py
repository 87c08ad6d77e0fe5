from shop import price

import glowcfg

pytest_plugins = ["glowcfg.testing"]  # or once, in conftest.py


@glowcfg.override({"discount": 50})
def test_half_price():
    assert price(10) == 5


def test_a_sale_starts(restore_flags):
    assert price(10) == 10
    glowcfg.set_flags({"discount": 20})
    assert price(10) == 8
