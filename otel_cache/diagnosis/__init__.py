"""Who called, what was sent before, and why it was not read.

The `judge` takes each call through these steps. `families` says whose prompt it has, and `habits` what that
agent's other calls are like. `recall` finds earlier requests that are worth comparing, `overlap` compares
them, and `changes` decides which one this request is a version of. `measure` counts what went unread, and
`causes` names why. `live` is the way in for one process; the analysis calls the same judge.
"""
