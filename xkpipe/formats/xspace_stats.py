"""XStat messages as a table, whoever owns them."""

import numpy as np
import pyarrow as pa

from xkpipe.formats import wire
from xkpipe.formats.scanner import Messages
from xkpipe.formats.schemas import STAT_KINDS
from xkpipe.formats.spans import Spans, nullable
from xkpipe.formats.wire import Integers
from xkpipe.jit import compiled


@compiled
def _order_by_low_byte(keys: Integers, places: Integers, order: Integers) -> None:
    """A stable counting sort, in a third of numpy's time."""
    for row in range(len(keys)):
        places[(keys[row] & 0xFF) + 1] += 1
    for byte in range(256):
        places[byte + 1] += places[byte]
    for row in range(len(keys)):
        byte = keys[row] & 0xFF
        order[places[byte]] = row
        places[byte] += 1


def read_stats(spans: Spans, *, grouped: bool = False) -> tuple[pa.Table, Integers]:
    """Returns the whole stats, each with its `owner` (the span's parent), and the owners of the others.

    `grouped` puts stats of one id together, and otherwise keeps their order. Like values compress better.
    """
    stats, owners = Messages("XStat", spans), spans.parents
    if grouped:
        order = np.empty(len(spans), np.int64)
        _order_by_low_byte(stats.bits("metadata_id"), np.zeros(257, np.int64), order)
        stats.reorder(order)
        owners = owners[order]
    kinds, bits = stats.numbers_set("int64_value"), stats.bits("int64_value")
    is_integer = stats.has("int64_value") | stats.has("uint64_value") | stats.has("ref_value")
    is_binary = stats.has("bytes_value") | stats.has("compressed_str_value")
    payloads = stats.spans("str_value")
    table = pa.table(
        {
            "owner": owners,
            "stat_id": stats.bits("metadata_id"),
            "value_kind": kinds.view(np.int8),
            "integer_bits": nullable(bits, is_integer),
            "double_value": nullable(bits.view(np.float64), kinds == STAT_KINDS["double"]),
            "text_value": payloads.text(kinds == STAT_KINDS["str"]),
            "bytes_value": payloads.binary(is_binary),
        }
    )
    is_damaged = stats.faults != wire.WHOLE
    return table.filter(~is_damaged) if is_damaged.any() else table, owners[is_damaged]
