"""Jobs, runs and labels."""

import pytest

from tests.support.captures import ask, timed, trace_json, write_twin
from xkpipe import XkpipeError

LABELS = "SELECT key, value FROM labels ORDER BY ALL"


@pytest.mark.parametrize(
    ("given", "job"),
    [(".", "team/train"), ("team", "train"), ("team/train", "train"), ("team/train/plugins", "train")],
)
def test_the_job_is_the_folder_relative_to_the_given_path(fleet, runs, given, job):
    timed(10).save(runs / "team/train")
    fleet.ingest(runs / given)
    assert ask(fleet, "SELECT job, run FROM captures") == [(job, f"{job}/2026_03_01_12_00_00")]


def test_a_late_host_joins_its_run_by_whatever_path_it_comes(fleet, runs):
    timed(10, host="a").save(runs / "team/train")
    fleet.ingest(runs)
    fleet.ingest(timed(10, host="b").save(runs / "team/train"))
    assert ask(fleet, "SELECT job, capture_count FROM runs") == [("team/train", 2)]


@pytest.mark.parametrize(
    ("host", "after_s", "first_lasts_us", "run_count"),
    [("b", 2, 10, 1), ("a", 2, 10, 2), ("b", 60, 10, 2), ("a", 60, 90e6, 1)],
)
def test_which_captures_are_one_run(fleet, runs, host, after_s, first_lasts_us, run_count):
    timed(first_lasts_us, host="a").save(runs)
    timed(10, host=host, after_s=after_s).save(runs)
    fleet.ingest(runs)
    assert ask(fleet, "SELECT count(*), min(run) FROM runs") == [(run_count, "runs/2026_03_01_12_00_00")]


def test_loose_runs_never_share_a_name_and_an_unknown_time_is_null(fleet, runs):
    (runs / "x.xplane.pb").write_bytes(timed(10).to_bytes())
    (runs / "y.xplane.pb").write_bytes(timed(10, after_s=0.5).to_bytes())
    (runs / "z.trace.json").write_bytes(trace_json(10))
    fleet.ingest(runs)
    assert ask(fleet, "SELECT run, captured_at IS NULL FROM runs ORDER BY 1") == [
        ("runs/2026_03_01_12_00_00", False),
        ("runs/2026_03_01_12_00_00#2", False),
        ("runs/z", True),
    ]


def test_arguments_beat_the_configuration_and_never_relabel_old_runs(fleet, runs):
    (runs / "xkpipe.toml").write_text('job = "configured"\n[labels]\ncommit = "toml"')
    timed(10).save(runs)
    fleet.ingest(runs, labels={"commit": "monday"})
    timed(10, after_s=86400).save(runs)
    summary = fleet.ingest(runs, labels={"commit": "tuesday"}, job="given")
    assert ask(fleet, "SELECT job, labels['commit'] FROM kernel_runs ORDER BY 1") == [
        ("configured", "monday"),
        ("given", "tuesday"),
    ]
    assert "xkpipe label" in summary.notes[0]


def test_corrections_rewrite_no_facts_and_outlive_late_files(fleet, runs):
    xspace = timed(10).save(runs / "old")
    fleet.ingest(write_twin(xspace, 10), labels={"team": "typo", "stale": "x"})
    facts = sorted((fleet.store / "tables/events").iterdir())
    changed = fleet.label({"team": "ads"}, remove=["stale"], set_job="new", job="old")
    assert changed["run"].to_list() == ["new/2026_03_01_12_00_00"]
    assert sorted((fleet.store / "tables/events").iterdir()) == facts

    timed(10, host="late").save(runs / "old")
    fleet.ingest(runs, labels={"team": "typo", "stale": "x"})
    assert ask(fleet, LABELS) == [("team", "ads")]
    assert ask(fleet, "SELECT job, capture_count FROM runs") == [("new", 2)]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"values": {"a": 1}}, "say which runs"),
        ({"job": "runs"}, "nothing to change"),
        ({"values": {"a": 1}, "job": "x"}, "no run matches"),
    ],
)
def test_label_refuses_what_is_likely_a_slip(fleet, runs, arguments, words):
    fleet.ingest(timed(10).save(runs))
    with pytest.raises(XkpipeError, match=words):
        fleet.label(**arguments)
    assert ask(fleet, LABELS) == []


def test_a_flag_is_one_label_however_it_is_given(fleet, runs):
    timed(10).save(runs / "given")
    timed(20).save(runs / "configured")
    (runs / "configured" / "xkpipe.toml").write_text("labels.tuned = true")
    fleet.ingest(runs / "given", labels={"tuned": True})
    fleet.ingest(runs / "configured")
    rows = fleet.sql("SELECT job, value FROM labels ORDER BY job", labels={"tuned": True}).rows()
    assert rows == [("configured", "true"), ("given", "true")]
