"""One search of each built-in spec, shared by the tests."""

from functools import cache

from checkers import check, load


@cache
def checked(name):
    return check(load(name))
