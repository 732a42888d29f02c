from unittest import mock

import pytest

from tests.support.compiled import FIXTURES
from xkpipe.errors import CaptureError

ONE_BUFFER, THREE_BUFFERS = (FIXTURES / "v6e" / name for name in ("matmul_1_buffer", "matmul_3_buffers"))


@pytest.mark.parametrize("part", ["", "llo"])
def test_unread_mosaic_text_gives_no_verdict(fleet, part):
    with mock.patch("xkpipe.formats.mosaic.reader.read_mosaic", side_effect=CaptureError("no jaxlib")):
        comparison = fleet.compare(ONE_BUFFER / part, THREE_BUFFERS / part)
    (matmul,) = comparison.rows.rows(named=True)
    assert (matmul["verdict"], comparison.has_regression) == ("inconclusive", False)
    assert matmul["change"] > 0.03
    assert "its Mosaic text is unread" in matmul["note"]
    assert any("install the `jax` extra" in note for note in comparison.notes)
