"""What a policy is worth, to judge by a log that another policy made.

`judge.Judge` is the way in. It asks an `ensemble` of models that all fit the log, and then widens
their answer twice: for steps that lie outside the log's `support`, and where the log's own
`residuals` contradict the models.
"""
