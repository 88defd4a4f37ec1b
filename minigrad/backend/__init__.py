"""Devices, dtypes, random state and the table of replacements. Nothing here knows Variable."""
