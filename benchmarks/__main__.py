"""Run the benchmarks that are named, or all of them, and print Markdown tables.

A benchmark is a module `bench_NAME.py` whose `run()` yields figures.
"""

import sys
from importlib import import_module
from pathlib import Path

from benchmarks.harness import UnavailableError


def main(names: list[str]) -> int:
    files = sorted(Path(__file__).parent.glob("bench_*.py"))
    known = [file.stem.removeprefix("bench_") for file in files]
    if set(names) - set(known):
        sys.exit(f"usage: python -m benchmarks [{' '.join(known)}]")
    missed = 0
    for name in names or known:
        print(f"\n## {name}\n\n| Figure | Measured | Target | Detail |\n|---|---|---|---|")
        try:
            for figure in import_module(f"benchmarks.bench_{name}").run():
                print(figure, flush=True)
                missed += figure.missed
        except UnavailableError as reason:
            print(f"skipped: {reason}")
    print(f"\n{missed} targets missed")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
