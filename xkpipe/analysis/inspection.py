"""What one capture holds, and what it lacks."""

from typing import Any

from xkpipe.config.sections import GENERATION_TO_FILL_IN
from xkpipe.sql.connection import Connection

Finding = tuple[str, str, str]
"""A topic, what was found, and a note: how to get what is lacking, or how to read what is there."""

_FLAG = "Set LIBTPU_INIT_ARGS=--xla_xprof_{}=true."
# topic: (what to count, its unit, how to get it)
_CONTENTS = {
    "host events": (
        "SELECT count(*) FROM events WHERE plane LIKE '/host:%'",
        "events",
        "Profile with host_tracer_level 1 or more.",
    ),
    "async transfers": ("SELECT count(*) FROM async_calls", "transfers", "Trace JSON never has them."),
    "launches": (
        "SELECT count(enqueue_start_ps) FROM launches",
        "linked to the host",
        "They need both host and device events.",
    ),
    "steps": ("SELECT count(*) FROM steps", "steps", "Wrap each in jax.profiler.StepTraceAnnotation."),
    "HLO protos": (
        "SELECT count(*) FROM stats WHERE owner = 'metadata' AND name = 'Hlo Proto'",
        "programs",
        "Profile with enable_hlo_proto, and keep the .xplane.pb.",
    ),
    "counter totals": (
        "SELECT count(*) FROM counter_totals",
        "counters",
        "They need v6e or later, and the profiler option tpu_perf_counters.",
    ),
    "counter samples": (
        "SELECT coalesce(sum(samples), 0) FROM counter_series WHERE kind != 'gauge'",
        "samples",
        "They need v7x or later, and the options that `xkpipe plan stalls` gives.",
    ),
    "gauges": (
        "SELECT count(*) FROM counter_series WHERE kind = 'gauge'",
        "tracks",
        "For power, set the profiler option tpu_e2e_enable_fw_power_level_event.",
    ),
    "Mosaic kernels": (
        "SELECT count(mlir) FROM pallas_kernels",
        "Pallas calls",
        "They need Pallas calls, their HLO protos, and jaxlib.",
    ),
    "LLO schedules": (
        "SELECT count(*) FROM kernel_schedules",
        "compiled ops",
        _FLAG.format("register_llo_debug_info"),
    ),
    "instruction events": (
        "SELECT count(*) FROM stored.instruction_events",
        "events",
        _FLAG.format("enable_custom_call_tracing") + " It slows kernels.",
    ),
}
# The remedy there, if there is such a thing.
_ON_A_GPU = {
    **dict.fromkeys(
        (
            "async transfers",
            "counter totals",
            "gauges",
            "Mosaic kernels",
            "LLO schedules",
            "instruction events",
        ),
        "",
    ),
    "counter samples": "On NVIDIA GPUs, set the profiler option gpu_pm_sample_counters.",
}


def inspect_capture(connection: Connection) -> list[Finding]:
    """`connection` holds one capture."""

    def rows(query: str) -> list[dict[str, Any]]:
        result = connection.sql(query)
        return [dict(zip(result.columns, row, strict=True)) for row in result.fetchall()]

    (capture,) = rows("SELECT * FROM captures JOIN capture_health USING (capture_id)")
    findings = _about(capture)
    devices = rows("SELECT * FROM devices ORDER BY plane_index")
    findings += [_device(device) for device in devices]
    (kernels,) = rows(
        """SELECT count(DISTINCT kernel_id) AS kernels,
            count(DISTINCT kernel_id) FILTER (is_pallas) AS pallas,
            sum(calls) AS calls, sum(total_self_ps) AS self_ps,
            coalesce(sum(total_self_ps) FILTER (flops IS NULL), 0) AS uncosted_ps
        FROM ops WHERE core_calls > 0"""
    )
    findings += _kernels(kernels, capture["note"])
    is_gpu = any(device["core_type"] == "gpu" for device in devices)
    for topic, (query, unit, remedy) in _CONTENTS.items():
        if is_gpu and topic in _ON_A_GPU and not (remedy := _ON_A_GPU[topic]):
            continue
        ((count,),) = connection.sql(query).fetchall()
        findings.append((topic, f"{count:,} {unit}", "") if count else (topic, "none", remedy))
    return findings


def _about(capture: dict[str, Any]) -> list[Finding]:
    findings = [
        ("format", capture["format"], "SIMULATED: not from hardware." if capture["is_simulated"] else ""),
        ("status", capture["status"], capture["reason"] or ""),
        ("host", capture["host"] or "not recorded", ""),
        (
            "captured at",
            f"{when:%Y-%m-%d %H:%M:%S}" if (when := capture["captured_at"]) else "not recorded",
            "",
        ),
        ("JAX version", capture["jax_version"] or "not recorded", ""),
        ("events", f"{capture['event_count']:,}", ""),
        *(("error", message, "") for message in capture["errors"]),
        *(("warning", message, "") for message in capture["warnings"]),
        *(("unread", message, "") for message in capture["unread_ops"]),
    ]
    if capture["drop_events"] or capture["dropped_traces"]:
        found = f"trace buffers were dropped; {capture['clipped_calls']:,} calls clipped"
        findings.append(("drops", found, "Totals are too low. Profile fewer steps or fewer chips."))
    return findings


def _device(device: dict[str, Any]) -> Finding:
    traits = [device["generation"] or "unknown generation"]
    if device["is_megacore"]:
        traits.append("megacore")
    if device["instrumentation"] != "none":
        traits.append(device["instrumentation"])
    span = device["span_ps"]
    traits.append(f"busy {device['busy_ps'] / span:.1%} of {span / 1e9:,.3f} ms" if span else "no ops")
    remedy = "" if device["generation"] else f"Set it in xkpipe.toml: {GENERATION_TO_FILL_IN}"
    return device["device"], ", ".join(traits), remedy


def _kernels(totals: dict[str, Any], note: str | None) -> list[Finding]:
    if not totals["kernels"]:
        return [("kernels", "none", note or "")]
    known = 1 - totals["uncosted_ps"] / totals["self_ps"] if totals["self_ps"] else 0
    remedy = "Give each pallas_call a cost_estimate." if totals["uncosted_ps"] and totals["pallas"] else ""
    return [
        ("kernels", f"{totals['kernels']:,} ({totals['pallas']:,} Pallas) in {totals['calls']:,} calls", ""),
        ("declared FLOPs", f"for {known:.1%} of op time", remedy),
    ]
