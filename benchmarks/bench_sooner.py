"""`solve` and `bounds` on one core, against what SARSOP reaches in a minute."""

from collections.abc import Iterator

import windowq as wq
from benchmarks.harness import Figure, models_folder, reference_rows


def run() -> Iterator[Figure]:
    for row in reference_rows("sarsop_60s.tsv"):
        file, low, high = row["file"], float(row["low"]), float(row["high"])
        model = wq.load(models_folder() / file)
        wq.solve(model, seconds=1, threads=1)  # compiles
        allowed = 6 if "11_11" in file else 3
        for seconds, least in (1, None), (allowed, low):
            result = wq.solve(model, seconds=seconds, threads=1)
            value = float("nan") if result.value is None else result.value
            detail = f"{result.rows} rows; stderr {result.stderr}; SARSOP {low:g}"
            yield Figure(f"{file}: `solve`, {seconds} s", value, at_least=least, detail=detail)
        ours = wq.bounds(model, seconds=10, threads=1).optimum
        yield Figure(
            f"{file}: gap in 10 s over SARSOP's",
            (ours[1] - ours[0]) / (high - low),
            at_most=0.7 if "RockSample" in file else 0.5,
            detail=f"{ours[0]:.5g} to {ours[1]:.5g}, against {low:g} to {high:g}",
        )
