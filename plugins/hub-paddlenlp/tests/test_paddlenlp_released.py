"""This plugin's entries in `tests/compatibility/released.txt`."""

from promises import Product, assert_kept


def test_it_keeps_its_promises():
    assert_kept(Product(), "hub-paddlenlp")
