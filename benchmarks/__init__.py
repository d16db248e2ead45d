"""Measure concordant beside its peers. Run ``python -m benchmarks --help``.

A module adds suites through ``SUITES``, a dict from a name to a function. The function takes the
data folder (or None) and whether to be quick, and returns a DataFrame; its docstring is the method.
"""
