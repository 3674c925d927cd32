"""Turns calls, from one process or a fleet, into the data of a report.

`analysis` takes calls in the order that they began. It has the `roster` name their agents and `judging` judge
them, and adds each to the sums and the what-ifs. `inputs` reads stores, and `split` shares out the work.
"""
