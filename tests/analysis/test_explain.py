import json
from dataclasses import replace
from datetime import datetime

import pytest

from tests.support.captures import ask, timed
from tests.support.commands import xkpipe
from tests.support.counters import KERNEL, LEDGER, OTHER, busy_capture, near
from xkpipe import XkpipeError
from xkpipe.simulate import Capture, activity


def items(findings, topic, column="value"):
    return dict(findings.filter(topic=topic).select("item", column).rows())


def test_the_single_buffered_matmul_loses_its_time_to_sync_waits(demo_fleet):
    slow, fast = (demo_fleet.explain(f"tiled_matmul-buffers_{buffers}") for buffers in (1, 3))
    assert [items(findings, "time per call")["mean"] for findings in (slow, fast)] == near([125.5, 88])
    assert items(slow, "stalls")["sync_wait"] * 125.5 - items(fast, "stalls")["sync_wait"] * 88 == near(
        37.5, 0.05
    )
    assert items(slow, "bound")["flops"] == pytest.approx(2 * 8192 * 4096 * 1024, rel=1e-4)
    about, gain_us, note = slow.filter(topic="try").select("item", "value", "note").row(0)
    assert (about, gain_us) == ("sync_wait", near(41.5, 0.05))
    assert "pl.Buffered(3)" in note
    assert "sync_wait" not in items(fast, "try")
    assert items(slow, "missing") == {}


def test_the_command_prints_one_screen_or_rows(demo_fleet):
    screen, _ = xkpipe("explain", "tiled_matmul", "--store", demo_fleet.store)
    assert len(screen.splitlines()) <= 45
    assert max(map(len, screen.splitlines())) <= 110
    for words in (
        "SIMULATED",
        "125.50 µs",
        "sync_wait     33.1%",
        "[sampled counters]",
        "tiled_matmul-buffers_3",
    ):
        assert words in screen
    rows = json.loads(xkpipe("explain", "tiled_matmul", "--store", demo_fleet.store, "--format", "json")[0])
    assert sum(row["value"] for row in rows if row["topic"] == "stalls") == near(1)


def test_a_kernel_is_found_by_id_op_name_or_family_and_a_near_miss_gets_suggestions(demo_fleet):
    ((kernel_id,),) = ask(
        demo_fleet, "SELECT kernel_id FROM fleet_kernels WHERE kernel = 'tiled_matmul-buffers_1'"
    )
    for name in (kernel_id[:8], "%tiled_matmul-buffers_1.1", "Tiled_Matmul"):
        assert demo_fleet.explain(name)["item"][0] == "tiled_matmul-buffers_1"
    for name in ("flash_atention", "flash"):
        with pytest.raises(XkpipeError, match="Did you mean flash_attention"):
            demo_fleet.explain(name)
    with pytest.raises(XkpipeError, match="xkpipe top"):
        demo_fleet.explain("'; --")


@pytest.mark.parametrize(
    ("generation", "option"),
    [
        ("v7x", "tpu_tc_perf_counter_sampling_options"),
        ("v6e", "tpu_perf_counters"),
        ("v5p", "tpu_trace_mode"),
    ],
)
def test_it_gives_the_options_that_suit_the_generation(fleet, runs, generation, option):
    fleet.ingest(timed(200, 200, generation=generation).save(runs))
    assert f"'{option}'" in items(fleet.explain("matmul"), "missing", "note")["stalls"]


def explained(fleet, runs, capture, name="kernel"):
    fleet.ingest(capture.save(runs))
    return fleet.explain(name)


def test_the_suggested_cost_model_works_as_pasted(fleet, runs):
    capture, _ = busy_capture(10)
    _, snippet = items(explained(fleet, runs, capture), "missing", "note")["cost"].split("\n", 1)
    (runs / "xkpipe.toml").write_text(snippet)
    fleet.rebuild()
    assert items(fleet.explain("kernel"), "bound")["flops"] == 2 * 512 * 256 * 128


def test_it_says_why_samples_or_totals_gave_nothing(fleet, runs):
    capture, core = busy_capture(5, 5, idle_us=200)
    core.sample(LEDGER, 100)
    note = items(explained(fleet, runs, capture), "missing", "note")["stalls"]
    assert "longer than its calls" in note
    assert "interval_us:1 " in note
    capture = Capture("v6e", start=datetime(2026, 2, 2))
    capture.core().run(OTHER, 10).run(replace(OTHER, name="rival"), 10)
    capture.add_totals()
    assert "profile it alone" in items(explained(fleet, runs, capture, "other"), "missing", "note")["stalls"]


def test_a_gain_never_exceeds_the_headroom(fleet, runs):
    capture = Capture("v7x")
    op = replace(KERNEL, flops=1, hbm_bytes=int(3.7e8 * 0.9))
    capture.core().run(op, 100, activity(issued=0.3, sync_wait=0.7)).sample(LEDGER)
    findings = explained(fleet, runs, capture)
    assert items(findings, "try")["sync_wait"] == near(10)
    assert "move fewer bytes" in items(findings, "try", "note")["sync_wait"]


def test_names_cannot_steer_the_terminal(fleet, runs):
    capture = Capture("v7x")
    capture.core().run(replace(KERNEL, name="a\x1b[2Jb", source="x\x1b]0;y"), 10)
    fleet.ingest(capture.save(runs))
    assert "\x1b" not in xkpipe("explain", "--store", fleet.store)[0]


@pytest.mark.parametrize("generation", ["v5e", "v5p"])
def test_stalls_of_half_the_runs_say_so_whether_or_not_cores_share_a_call(fleet, runs, generation):
    for day in (1, 2):
        capture = Capture(generation, start=datetime(2026, 2, day))
        for core in map(capture.core, range(2)):
            with core.program("jit_f"):
                (core.mark("SyncWait:1", 4) if day == 1 else core).run(KERNEL, 10)
        capture.save(runs)
    fleet.ingest(runs)
    assert items(fleet.explain("kernel"), "stalls", "note")["sync_wait"] == "on some of its cores or runs"
    assert items(fleet.explain("kernel", until="2026-02-01"), "stalls", "note")["sync_wait"] is None


def test_saturated_vector_alus_are_not_ranked_against_units_that_were_not_counted(fleet, runs):
    slots = {f"VECTOR_ALU_INSTRUCTION_{slot}": 0.8 for slot in range(4)}
    capture, core = busy_capture(100, rates=activity(issued=1, mxu=0.95, **slots))
    core.sample([*LEDGER, *slots])
    advice = items(explained(fleet, runs, capture), "try", "note")["vector_alu"]
    assert advice.startswith("The vector ALUs are 80% busy.")
