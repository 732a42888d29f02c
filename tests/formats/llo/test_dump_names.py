import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from xkpipe.formats.llo.dump_names import LABELS, has_unknown_layout, parse_dump_name

STAMP = 1798176628808017520
programs = st.from_regex(r"[a-z][a-z0-9._-]{0,12}", fullmatch=True) | st.sampled_from(["a-70", "copy-done.3"])


@given(programs, st.sampled_from(LABELS))
def test_every_layout(program, label):
    flat = parse_dump_name(f"runs/a/{STAMP}-{program}-71-{label}.txt")
    nested = parse_dump_name(f"runs/a/jit_f.g.{program}.deduplicated/0003-{program}-{label}.txt")
    assert flat[:5] == (program, label, STAMP, None, "runs/a")
    assert nested[:5] == (program, label, None, "jit_f.g", "runs/a")
    assert parse_dump_name(f"runs/a/{STAMP}-03-{program}-{label}.txt") == flat
    assert flat.is_kernel
    assert nested.is_kernel


def test_siblings_share_a_key_and_other_compiles_do_not():
    def key(folder, stamp, program, number=1, label="final_bundles"):
        return parse_dump_name(f"{folder}/{stamp}-{program}-{number}-{label}.txt").compile_key

    assert len({key("a", STAMP, "f", number, label) for number, label in enumerate(LABELS)}) == 1
    assert (
        len({key("a", STAMP, "f"), key("b", STAMP, "f"), key("a", STAMP + 1, "f"), key("a", STAMP, "g")}) == 4
    )


@pytest.mark.parametrize("program", ["TLP", "<late-initialization>", "_late-finalization_"])
def test_programs_that_are_no_kernels(program):
    assert not parse_dump_name(f"{STAMP}-{program}-73-final_bundles.txt").is_kernel
    assert not parse_dump_name(f"{STAMP}-73-{program}-final_bundles.txt").is_kernel
    name = parse_dump_name(f"/dump/jit_f/{program}/0003-{program}-final_bundles.txt")
    assert (name.is_kernel, name.module, name.folder) == (False, "jit_f", "/dump")


@pytest.mark.parametrize(
    "name",
    [
        "final_bundles.txt",
        f"{STAMP}-f-66-region-expansion.txt",
        f"{STAMP}-f-46-schedule-analysis_packed-bundles-pre-ra.txt",
        f"{STAMP}-f-71-final_bundles.txt.bak",
    ],
)
def test_other_files(name):
    assert parse_dump_name(name) is None


@pytest.mark.parametrize(
    ("name", "is_unknown"),
    [
        ("f-final_bundles.txt", True),
        ("final_bundles.txt", True),
        (f"03-{STAMP}-f-final_bundles.txt", True),
        (f"{STAMP}-03-f-final_bundles.txt.gz", True),
        (f"{STAMP}-03-TLP-final_bundles.txt", False),
        ("f-schedule-analysis_final_bundles.txt", False),
    ],
)
def test_bundles_of_an_unknown_layout_are_noticed(name, is_unknown):
    assert has_unknown_layout(f"dump/{name}") == is_unknown


def test_it_imports_nothing_heavy():
    script = "import sys, xkpipe.formats.llo.dump_names; assert not {'numpy', 'polars'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
