"""The analysis as a process that runs for long, in bounded memory.

The `watcher` drops `repeats`, keeps each call `waiting` for those that began before it, and has the analysis
judge it into the `window` and the `counters`. The `clock` says which times to believe.
"""
