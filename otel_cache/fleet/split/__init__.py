"""Splits the analysis of any number of calls into parts that each fit in memory.

1. `pieces`: workers parse the input, piece by piece. They store each call, and its `keys` go into an index.
2. `plan`: DuckDB sorts the index and drops repeats. One pass names the agents, and conversations are packed
   into shards, with copies of the few other calls that bear on them.
3. `pipeline`: workers analyse the shards, and the results are merged in the shards' order.

Pieces and shards follow from the input alone, so the report is the same on all `engines`.
"""
