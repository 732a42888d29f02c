"""Two sides, kernel by kernel and per call."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from xkpipe.analysis.changes.causes import UNREAD_MOSAIC, cause_of, declaration_note, doubt_of_schedules
from xkpipe.analysis.changes.measures import by_schedule, by_time
from xkpipe.analysis.changes.pairing import Pair, pair_kernels
from xkpipe.analysis.changes.sides import Side
from xkpipe.analysis.changes.traits import MOST_RUNS, read_traits
from xkpipe.analysis.code import Row
from xkpipe.display.quantities import counted, signed_percent
from xkpipe.display.text import joined
from xkpipe.errors import StoreError, UsageError
from xkpipe.transform.changes.significance import LEAST_STEP_US, discovery_threshold

STATUSES = ("matched", "retuned", "incomparable", "added", "removed")

_SCHEMA = {
    **dict.fromkeys(["status", "kernel", "generation", "verdict"], pl.String),
    **dict.fromkeys(["change", "change_low", "change_high", "before", "after"], pl.Float64),
    **dict.fromkeys(["measure", "interval_from", "cause", "note"], pl.String),
    **dict.fromkeys(["mean_change", "extra_us", "self_us", "p_value"], pl.Float64),
    **dict.fromkeys(["runs_before", "runs_after", "calls_before", "calls_after"], pl.Int64),
    **dict.fromkeys(["kernel_id", "variant", "family", "instrumentation"], pl.String),
    **dict.fromkeys(["kernel_before", "kernel_id_before", "variant_before", "generation_before"], pl.String),
    **dict.fromkeys(["has_other_mean", "is_pallas", "has_loss", "is_simulated"], pl.Boolean),
}
_NAMES = ("kernel", "kernel_id", "variant", "generation")


@dataclass(frozen=True)
class Comparison:
    rows: pl.DataFrame
    """One per pair of kernels, and one per kernel with no counterpart."""
    notes: tuple[str, ...]
    problems: tuple[str, ...] = ()
    """Files of a side that could not be wholly read."""

    @property
    def has_regression(self) -> bool:
        return bool((self.rows["verdict"] == "regressed").any())

    @property
    def has_suspect(self) -> bool:
        """Whether a kernel looks slower, though that is inconclusive."""
        return bool(len(_suspects(self.rows)))


def _suspects(rows: pl.DataFrame) -> pl.DataFrame:
    change = pl.when("has_other_mean").then(pl.max_horizontal("change", "mean_change")).otherwise("change")
    return rows.filter(change > 0, verdict="inconclusive")


def compare(before: Side, after: Side, min_effect: float) -> Comparison:
    is_timed = bool(before.timed and after.timed)
    if before.selection.source is after.selection.source and before.captures & after.captures:
        shared = min(set(before.runs) & set(after.runs))
        raise UsageError(f"{before.title} and {after.title} both hold the run {shared}. Choose sides apart.")
    kernels = (before.timed, after.timed) if is_timed else _schedules(before, after)
    generations = [{kernel["generation"] for kernel in side} for side in kernels]
    is_across = all(len(side) == 1 for side in generations) and generations[0] != generations[1]
    pairs = pair_kernels(*kernels, across_generations=is_across)
    figures = by_time(pairs) if is_timed else list(map(by_schedule, pairs))
    rows = [{**_names(pair), **row} for pair, row in zip(pairs, figures, strict=True)]
    _add_causes(before, after, pairs, rows, min_effect)
    frame = _judged(pl.DataFrame(rows, _SCHEMA), min_effect)
    return Comparison(frame, tuple(_notes(before, after, frame, is_timed, is_across)))


def _schedules(*sides: Side) -> tuple[list[Row], ...]:
    for side, other in (sides, sides[::-1]):
        if not side.scheduled:
            raise StoreError(
                f"{other.title} has schedules and no timings, and {side.title} has no schedules. "
                "Profile the first on a TPU, or give the second its compiler dump."
            )
    if all(op["kernel_id"] for side in sides for op in side.scheduled):
        return tuple(side.scheduled for side in sides)
    # A dump alone records no shapes, so its ops are known by name.
    unshaped = {"operand_shapes": None, "result_shapes": None}
    return tuple(
        [{**op, **unshaped, "identity": op["kernel"], "kernel_id": None} for op in side.scheduled]
        for side in sides
    )


def _names(pair: Pair) -> Row:
    sides = [side for side in (pair.before, pair.after) if side]
    return {
        "status": pair.status,
        "note": pair.note,
        **{
            name: sides[-1][name]
            for name in (*_NAMES, "family", "instrumentation", "is_pallas", "is_simulated")
        },
        **{f"{name}_before": pair.before and pair.before[name] for name in _NAMES},
        "has_loss": any(side["has_loss"] for side in sides),
    }


def _add_causes(before: Side, after: Side, pairs: list[Pair], rows: list[Row], min_effect: float) -> None:
    compared = [(p.before, p.after, row) for p, row in zip(pairs, rows, strict=True) if p.before and p.after]
    compared = [entry for entry in compared if "change" in entry[2]]
    old, new = (
        read_traits(side.selection, [(entry[at], entry[at]["run_names"][-MOST_RUNS:]) for entry in compared])
        for at, side in enumerate((before, after))
    )
    for (_, _, row), one, other in zip(compared, old, new, strict=True):
        has_changed = abs(row["change"]) >= min_effect and row["change"] != 0
        if has_changed or row["status"] == "retuned":
            times_us = (row["before"], row["after"]) if has_changed and row["measure"] == "p50_us" else None
            row["cause"] = cause_of(one, other, row["change"], times_us)
        doubt = doubt_of_schedules(one, other, row["measure"]) if row["measure"] != "p50_us" else None
        if doubt:
            row["p_value"] = None
        mean = row.get("has_other_mean") and f"its mean changed by {signed_percent(row['mean_change'])}"
        row["note"] = joined(row["note"], doubt, mean, declaration_note(one, other))


def _judged(rows: pl.DataFrame, min_effect: float) -> pl.DataFrame:
    p_values, change = rows["p_value"].drop_nulls().to_numpy(), pl.col("change")
    is_significant = pl.col("p_value") <= discovery_threshold(p_values, len(p_values))
    is_significant &= (pl.col("after") - pl.col("before")).abs() >= LEAST_STEP_US
    is_small = (change.abs() < min_effect) | (change == 0)
    verdict = (
        pl.when(change.is_not_null(), pl.col("measure") != "p50_us", pl.col("p_value").is_null())
        .then(pl.lit("inconclusive"))
        .when(is_small, "has_other_mean")
        .then(pl.lit("inconclusive"))
        .when(is_small, is_significant, change.abs() >= min_effect / 3)
        .then(pl.lit("minor"))
        .when(is_small)
        .then(pl.lit("unchanged"))
        .when(is_significant, change > 0)
        .then(pl.lit("regressed"))
        .when(is_significant)
        .then(pl.lit("improved"))
        .when(change.is_not_null())
        .then(pl.lit("inconclusive"))
    )
    return rows.with_columns(verdict=verdict).sort(
        pl.col("status").cast(pl.Enum(STATUSES)),
        -pl.col("extra_us").abs(),
        -pl.col("self_us"),
        -change.abs(),
        nulls_last=True,
        maintain_order=True,
    )


def _notes(before: Side, after: Side, rows: pl.DataFrame, is_timed: bool, is_across: bool) -> Iterator[str]:
    for letter, side in (("A", before), ("B", after)):
        yield f"{letter}: {side.title}, {counted(len(side.runs), 'run')}."
    compared = rows.filter(pl.col("change").is_not_null())
    if rows["is_simulated"].any():
        yield "The captures are simulated." if rows["is_simulated"].all() else "Some captures are simulated."
    if compared.is_empty():
        yield "The sides have no kernel in common that can be compared."
    elif not is_timed:
        yield "A side has no timings, so schedules are compared. A schedule does not show waits, as for HBM."
    elif (compared["interval_from"].fill_null("calls") == "calls").any():
        yield (
            "One run a side cannot show the noise between runs: such an interval covers only the scatter of "
            "calls, and a single call has none. Give each side three runs or more."
        )
    if count := compared["note"].str.contains(UNREAD_MOSAIC, literal=True).sum():
        yield (
            f"No verdict without its Mosaic text: {counted(int(count), 'kernel')}. Reading that takes the "
            "call's HLO or Mosaic dump, and jaxlib: install the `jax` extra, and for a store run "
            "`xkpipe rebuild`."
        )
    if count := len(_suspects(rows)):
        yield f"Slower, but inconclusive: {counted(count, 'kernel')}. `--fail-on suspected` counts those."
    if is_across:
        yield "The sides ran on different generations, or one is unknown, and are compared across them."
    if compared["has_loss"].any():
        yield "A side lost events. Calls that the loss clipped are left out."
