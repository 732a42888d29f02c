"""Our op profile against XProf's, on every real TPU XSpace. docs/metrics.md lists the differences."""

import pytest

from tests.support import xprof
from tests.support.shared import shared
from xkpipe import read_capture
from xkpipe.simulate import Capture, Op

GIB = 2**30


def nested_capture():
    """No public capture has a loop, so this one is simulated."""
    capture = Capture("v6e")
    core = capture.core()
    with core.step(0), core.program("jit_f"), core.within(Op("while.1", opcode="while")):
        for _ in range(3):
            with core.within(Op("call.2", opcode="call")):
                core.run(Op("fusion.3", flops=10**9, hbm_bytes=10**6), 7).idle(1)
            core.idle(2)
    return capture.to_bytes()


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    captures = [
        data for path in sorted(shared("captures").rglob("*.pb")) if b"XLA Ops" in (data := path.read_bytes())
    ]
    assert len(captures) == 8
    captures.append(nested_capture())
    theirs = xprof.convert(captures, "hlo_stats op_profile roofline_model", tmp_path_factory.mktemp("xprof"))
    return [(read_capture(data), tools) for data, tools in zip(captures, theirs, strict=True)]


def close(value):
    return pytest.approx(value, rel=1e-3, abs=1e-12)


def test_occurrences_self_time_and_rates(pairs):
    for capture, tools in pairs:
        ours = capture.sql("""
            SELECT op_profile.*, is_async, is_container, is_megacore, bytes_accessed FROM op_profile
            JOIN (SELECT DISTINCT program_id, op_name, is_async, is_container, bytes_accessed FROM ops)
                USING (program_id, op_name)
            CROSS JOIN (SELECT DISTINCT is_megacore FROM devices)""")
        ours = {(str(row["program_id"]), row["op_name"]): row for row in ours.rows(named=True)}
        theirs = {
            (row["program_id"], row["hlo_op_name"]): row for row in xprof.table_rows(tools["hlo_stats"])
        }
        assert set(ours) == set(theirs)
        for key, op in ours.items():
            expected = theirs[key]
            assert (
                op["calls"] * (2 if op["is_megacore"] else 1) == op["core_calls"] == expected["occurrences"]
            )
            assert op["core_self_us"] == close(expected["total_self_time"])
            assert op["time_share"] * 100 == close(expected["total_self_time_percent"])
            if op["is_async"] or op["is_container"]:
                # We give no rate here, but hold the figures that XProf's is made of.
                assert (op["flops_per_s"], op["accessed_bytes_per_s"]) == (None, None)
                rate = op["bytes_accessed"] * op["core_calls"] / op["core_self_us"] * 1e6
                assert rate / GIB == close(expected["measured_memory_bw"])
                continue
            assert op["flops_per_s"] / 1e9 == close(expected["model_flop_rate"])
            assert op["bf16_flops_per_s"] / 1e9 == close(expected["normalized_flop_rate"])
            assert op["accessed_bytes_per_s"] / GIB == close(expected["measured_memory_bw"])
            assert op["hbm_bytes_per_s"] / GIB == close(expected["hbm_bw"])


def test_idle_time_and_utilization_of_peak(pairs):
    compared = 0
    for capture, tools in pairs:
        modules = {node["name"]: node for node in tools["op_profile"]["byProgram"]["children"]}
        for row in capture.sql("FROM op_profile_tree WHERE grain = 'category'").rows(named=True):
            if row["module"] == "IDLE":
                assert row["core_self_us"] * 1e6 == close(modules["IDLE"]["metrics"]["rawTime"])
            elif row["on_chip_read_utilization"] is not None:
                categories = modules[f"{row['module']}({row['program_id']})"]["children"]
                (expected,) = (node["metrics"] for node in categories if node["name"] == row["category"])
                ours = [row[f"{memory}_utilization"] for memory in ("hbm", "on_chip_read", "on_chip_write")]
                assert ours == close(expected["bandwidthUtils"])
                assert row["flops_utilization"] * row["time_share"] == close(expected["uncappedFlops"])
                compared += 1
    assert compared >= 8


ROOFS = {"Compute": "flops", "HBM": "hbm_bytes", "Read": "on_chip_read_bytes", "Write": "on_chip_write_bytes"}


def test_rooflines_from_compiler_costs(pairs):
    compared = 0
    for capture, tools in pairs:
        theirs = {
            (row["hlo_module_id"], row["operation"]): row
            for row in xprof.table_rows(tools["roofline_model"][0])
            if row["step"] == "Total"
        }
        kernels = capture.sql("""
            SELECT * FROM kernel_roofline JOIN (
                SELECT kernel_id, list(DISTINCT [program_id::VARCHAR, op_name]) AS ops,
                    bool_or(is_async OR is_container) AS is_unrated, sum(core_calls) AS core_calls
                FROM ops GROUP BY 1
            ) USING (kernel_id)""")
        for kernel in kernels.rows(named=True):
            if kernel["is_unrated"]:
                assert (kernel["bound"], kernel["efficiency"]) == ("unknown", None)
                continue
            ops = [theirs[tuple(op)] for op in kernel["ops"]]
            # XProf times each core's half of a megacore call; we time the call, by its slower core.
            cores = float(kernel["core_calls"] / kernel["calls"])

            def per_call(column, ops=ops, kernel=kernel):
                return sum(op[column] * op["total_time"] for op in ops) / kernel["calls"]

            assert kernel["efficiency"] * kernel["mean_us"] * cores == close(per_call("roofline_efficiency"))
            assert kernel["compute_efficiency"] * kernel["mean_us"] * cores == close(
                per_call("compute_efficiency")
            )
            assert kernel["flops_per_call"] == close(per_call("model_flop_rate") * 1e3)
            assert kernel["bytes_per_call"] == close(per_call("hbm_bw") * GIB / 1e6)
            for op in ops:
                assert kernel["nearest_roof"] == ROOFS[op["bound_by"].split()[-1]]
                assert (kernel["intensity"] or 0) == close(op["hbm_operational_intensity"])
            compared += 1
    assert compared >= 12
