"""Safe policy improvement from a log, which is all that it is told.

`cloning` recovers the rule that made the log, from the `counters` that such rules keep. `study`
sets up a judge on the log's `models`. `candidates` proposes policies, and `improvement`
returns one of them only if the judge shows it to be better than the rule.
"""
