"""Parametrising a slow test in several ways without running every combination each time."""

import itertools
import os

import pytest


def each_value_once(*parametrizations):
    """Joins `parametrize` marks so that each value is in at least one case. With ALL_COMBINATIONS set, all cases run."""
    names, columns = [], []
    for own_names, values in (mark.args for mark in parametrizations):
        is_single = isinstance(own_names, str)
        names += [own_names] if is_single else own_names
        columns.append([(value,) if is_single else tuple(value) for value in values])
    in_turn = itertools.islice(zip(*map(itertools.cycle, columns), strict=False), max(map(len, columns)))
    cases = itertools.product(*columns) if os.environ.get("ALL_COMBINATIONS") else in_turn
    return pytest.mark.parametrize(names, [sum(case, ()) for case in cases], ids=_name_of_flags)


def _name_of_flags(value):
    return str(value) if isinstance(value, list | tuple) else None
