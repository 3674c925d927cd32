"""What a change would have saved: the same calls, replayed through the cache model with that change made.

The `forecaster` takes each call as a `step`, sends it through the `replay` under each layout of markers, and
adds what it would have saved to its agent's `table`. Tables add up, so the calls can be split. From the sums,
`choice` picks the best combination. Each change has a file of its own, with its price and its words, and
`frameworks` has the switch that makes it in each framework.
"""
