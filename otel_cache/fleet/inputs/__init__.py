"""Reads exported spans back into records.

`files` and `jaeger` fetch JSON, and `documents` finds the spans in it. `selection` keeps those that are asked
for, has `ordering` sort them, and has `records` turn each into a call.
"""
