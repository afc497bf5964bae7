"""What the tests of logs share: fleets' logs, steps by label, and a user who follows advice."""

import re
import shlex

import pandas as pd

from windowq.core.errors import WindowqError
from windowq.learning.job import Job
from windowq.learning.offline.study import Study
from windowq.sources.logs import open_log


def fleet_log(fleet, rows, deviations=0.1, noise=0, seed=0):
    return pd.DataFrame(fleet.log(rows, seed, deviations, noise))


def studied(log, discount=0.95, **options):
    return Study(Job(open_log(pd.DataFrame(log)), discount, **options))


def entries(log, steps=10**9):
    """The log's steps by label."""
    found = []
    for block in log.open(None, steps).blocks(None, steps):
        for action, symbol, reward in zip(*(part.tolist() for part in block[:3]), strict=True):
            action = action if action < 0 else log.actions[action]
            found.append((action, symbol if symbol < 0 else log.observations[symbol], reward))
    return found


def episodes(log):
    """The log's episodes, in an order that does not depend on the file's."""
    found = []
    for entry in entries(log):
        found += [[]] * (entry[0] == -1)
        found[-1].append(entry)
    return sorted(found, key=str)


def advised(source, knows=None, **options):
    """Add the first option of each refusal until the log is read, and return all the options.

    Where a message asks for a fact, such as the order of a date, the user `knows` it.
    """
    for _ in range(5):
        try:
            open_log(source, **options).close()
        except WindowqError as error:
            advice = re.search(r"(?:give|add) --([\w-]+) ?('[^']*'|\S*)", error.args[0])
            if not advice:
                raise
            name, (value, *_) = advice[1].replace("-", "_"), shlex.split(advice[2] or "''")
            value = True if name in ("newest_first", "decimal_comma") else value.rstrip(".,")
            value = (knows or {}).get(name, value)
            if options.get(name) == value:
                raise
            options[name] = value
        else:
            return options
    raise AssertionError(f"the advice does not end: {options}")
