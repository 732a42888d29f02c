"""How much a kernel's time changed between two sets of runs, with a 95% interval."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean
from typing import NamedTuple

from xkpipe.transform.changes.moderation import Scatter, common_scatter
from xkpipe.transform.changes.significance import RESOLUTION, p_value, t_95

LEAST_CALLS = 3
"""Two calls are often one step on two chips, and their likeness then says nothing of the next step."""

_TRIMMED = 0.2
_TICK_US = 0.0012


class Timings(NamedTuple):
    run_medians_us: Sequence[float]
    calls: int
    median_range_us: tuple[float, float]
    """Of a lone run: the calls between which the true median lies, with 95% confidence.

    Of under six calls, the shortest and the longest, which hold it less often.
    """


class Estimate(NamedTuple):
    change: float
    low: float | None = None
    high: float | None = None
    p_value: float | None = None
    basis: str | None = None
    """Whose scatter the interval comes from: the `runs'` or the `calls'`."""


class _Level(NamedTuple):
    logarithm: float
    runs: int
    """Those left by trimming."""
    scatter: Scatter


def level_us(timings: Timings) -> float:
    """The trimmed geometric mean of the runs' medians."""
    return math.exp(_level(timings).logarithm)


def estimate_changes(pairs: Sequence[tuple[Timings, Timings]]) -> list[Estimate]:
    """Runs are the samples, by Yuen's test of trimmed means. With one run a side, calls have to do."""
    levels = [(_level(before), _level(after)) for before, after in pairs]
    common = common_scatter([level.scatter for pair in levels for level in pair if level.runs > 1])
    estimates = []
    for timings, (before, after) in zip(pairs, levels, strict=True):
        step = after.logarithm - before.logarithm
        scatters = [level.scatter.pooled_with(common) for level in (before, after) if level.runs > 1]
        if len(scatters) == 2:
            errors = [
                Scatter(s.variance / n.runs, s.freedom)
                for s, n in zip(scatters, (before, after), strict=True)
            ]
        elif scatters:  # A lone run is taken to scatter as the other side's runs do.
            errors = [Scatter(scatters[0].variance * (1 / before.runs + 1 / after.runs), scatters[0].freedom)]
        else:
            errors = [_error_by_calls(side) for side in timings]
        estimates.append(_estimate(step, errors, "runs" if scatters else "calls"))
    return estimates


def _estimate(step: float, errors: list[Scatter], basis: str) -> Estimate:
    if not all(error.freedom for error in errors):
        return Estimate(math.expm1(step))
    variance = sum(error.variance for error in errors)
    freedom = variance**2 / sum(error.variance**2 / error.freedom for error in errors)
    margin = math.sqrt(variance) * t_95(freedom)
    # Capped, since few calls that are far apart give an interval that overflows.
    change, low, high = (math.expm1(min(value, 100)) for value in (step, step - margin, step + margin))
    return Estimate(change, low, high, p_value(step / math.sqrt(variance), freedom), basis)


def _level(timings: Timings) -> _Level:
    values = sorted(map(math.log, timings.run_medians_us))
    cut = int(_TRIMMED * len(values))
    kept = values[cut : len(values) - cut]
    winsorized = [kept[0]] * cut + kept + [kept[-1]] * cut
    centre = fmean(winsorized)
    variance = sum((value - centre) ** 2 for value in winsorized) / max(len(kept) - 1, 1)
    return _Level(fmean(kept), len(kept), Scatter(max(variance, RESOLUTION**2), len(kept) - 1))


def _error_by_calls(timings: Timings) -> Scatter:
    if timings.calls < LEAST_CALLS:
        return Scatter(0, 0)
    low, high = timings.median_range_us
    # Calls that read alike may be a tick of the clock apart.
    width = math.log(max(high, low + _TICK_US) / max(low, 1e-6))
    reach = NormalDist().inv_cdf(min(1 - 0.5**timings.calls, 0.975))
    return Scatter(max(width / 2 / reach, RESOLUTION) ** 2, timings.calls - 1)
