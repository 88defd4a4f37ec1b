"""Devices, dtypes, random state, NumPy's warnings and the table of replacements.

Nothing here knows Variable.
"""
