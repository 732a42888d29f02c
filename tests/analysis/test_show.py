import json

import pytest

from tests.support.captures import ask, timed
from tests.support.commands import xkpipe
from tests.support.compiled import FIXTURES
from xkpipe import Fleet, XkpipeError
from xkpipe.simulate import Capture, Op


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    fleet = Fleet(tmp_path_factory.mktemp("compiled"))
    fleet.ingest(FIXTURES)
    return fleet


@pytest.fixture(scope="module")
def variants(compiled):
    query = "SELECT variant[:8] FROM pallas_kernels WHERE kernel = 'matmul' ORDER BY job"
    return [variant for (variant,) in ask(compiled, query)]


def test_the_summary_has_the_tiling_and_a_strip_for_each_track(compiled, variants):
    text, messages = xkpipe("show", "matmul", "--store", compiled.store)
    assert "f32[128,128] in vmem, 3 buffers" in text
    assert f"also matches {variants[0]}@v6e" in messages
    strips = {line.split("│")[0].strip(): line.split("│")[1] for line in text.splitlines() if "│" in line}
    assert len(strips) == 9
    assert strips["mxu"].strip()
    assert not strips["vector_spill"].strip()


def test_two_variants_differ_in_their_buffers(compiled, variants):
    changed = [
        line for line in compiled.show(*variants, part="tiling").text.splitlines() if line[:1] in ("-", "+")
    ]
    assert [line.split(", ")[1] for line in changed] == ["1 buffer", "3 buffers"]
    difference = compiled.show(*variants, part="mlir").text
    assert any(line.startswith("+") and "3x128x128xf32" in line for line in difference.splitlines())


def test_one_variant_on_two_generations_differs_only_in_its_schedule(compiled):
    assert "No difference" in compiled.show("softmax@v4", "softmax@v6e", part="mlir").text
    assert compiled.show("softmax@v4", "softmax@v6e").rows.filter(item="spills").rows() == [
        ("spills", 28, None, 0, None)
    ]


def test_bundles_are_listed_one_by_one(compiled):
    arguments = ("show", "softmax", "--generation", "v4", "--bundles", "--store", compiled.store)
    rows = json.loads(xkpipe(*arguments, "--format", "json")[0])
    assert [row["bundle"] for row in rows] == list(range(355))
    assert sum(row["vector_spill"] for row in rows) == 28
    for name, track in (("vst(spill)", "vector_spill"), ("vld(fill)", "vector_fill")):
        assert [(row["instructions"] or []).count(name) for row in rows] == [row[track] for row in rows]
    text = xkpipe(*arguments)[0]
    assert "// kernels.py:" in text
    assert (text.count("vst(spill)"), text.count("vld(fill)")) == (28, 28)
    compared = compiled.show("softmax@v4", "softmax@v6e", part="bundles").rows
    assert compared.filter(item="vst(spill)").select("a_number", "b_number").rows() == [(28, None)]


def test_what_cannot_be_shown_says_why(compiled, fleet, runs):
    with pytest.raises(XkpipeError, match="no Pallas call"):
        compiled.show("fusion", part="mlir")
    with pytest.raises(XkpipeError, match="Did you mean softmax"):
        compiled.show("softmx")
    fleet.ingest(timed(1).save(runs))
    with pytest.raises(XkpipeError, match="register_llo_debug_info"):
        fleet.show("matmul")


def test_a_kernel_that_only_ran_is_known_and_said_to_lack_its_code(fleet, runs):
    capture = Capture("v6e")
    capture.core().run(Op("RPA-bq_32-p_64-.1", ["f32[8]"], "f32[8]", is_pallas=True), 10)
    fleet.ingest(capture.save(runs), FIXTURES / "v6e/softmax")
    ((kernel, kernel_id),) = fleet.top().select("kernel", "kernel_id").rows()
    for name in ("RPA", "RPA@v6e", kernel, kernel_id[:8]):
        with pytest.raises(XkpipeError, match=r"has timings, but .* no HLO or schedule.*llo_debug_info"):
            fleet.show(name)
    with pytest.raises(XkpipeError, match="Did you mean RPA"):
        fleet.show("RPAA")


def test_a_kernel_that_was_only_compiled_is_explained_by_its_code(compiled):
    notes = dict(compiled.explain("softmax", generation="v4").select("item", "note").rows())
    assert "28 spills and 28 fills of vector registers, most for kernels.py:" in notes["spills"]
    assert any("is the limiting unit, mostly at kernels.py:" in (note or "") for note in notes.values())
    assert "only compiled" in notes["timings"]
