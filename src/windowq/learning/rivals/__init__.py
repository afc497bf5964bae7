"""Rivals of the adaptive learner's tree, for what it is slow to learn.

`contest` is the way in. It divides the last steps of a run by `shares`, and keeps all steps in a
`record`. Its entrants are tables of `counted` steps, on window 0 and on the memories that `seeking`
finds by `memory_search`, and policy graphs that are `planned` on a fitted model.
"""
