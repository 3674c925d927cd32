"""Turns calls, from one process or a fleet, into the data of a report. `outputs/report/` shows that data.

`fold.Analysis` takes calls in the order that they began and makes a `Report`. It judges each against
the calls of all processes, then adds it to the `summary` and to the what-ifs.
"""
