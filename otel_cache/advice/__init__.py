"""What a change would have saved: the same calls, replayed through the cache model under another policy.

A *group* is the calls of one model and set of labels. The `forecaster` takes each call as a `step`, learns
from it where markers could go (`layouts`), and sends it through the `replay` under each such layout.
`savings` prices the result for every lifetime and number of `pings`, into the group's `tables`. From those,
`choice` picks the best combination, and `wording` says how to make each change.
"""
