"""Reads each distinct HLO proto once: at once if its ops are needed, else beside the other work."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from xkpipe.formats.hlo import damaged_protos, read_instructions
from xkpipe.parallel import MapParts

_PROTO_BYTES_AT_A_TIME = 4 << 20


class _Part(NamedTuple):
    keys: Sequence[str]
    instructions: pa.Table
    damaged_keys: set[str]


class HloPrograms:
    """`protos` are by content key. Those among `stored_keys` get no table again."""

    def __init__(
        self,
        protos: Mapping[str, bytes],
        needed: Collection[str],
        stored_keys: Collection[str],
        map_parts: MapParts,
    ) -> None:
        self._protos, self._stored_keys = protos, stored_keys
        parts = self._in_parts(key for key in protos if key in needed)
        # The pool is busy with events, which is not worth waiting for with little to read.
        self._needed: list[_Part] = list((map_parts if len(parts) > 1 else map)(self._read, parts))
        others = (key for key in protos if key not in needed and key not in stored_keys)
        self._others: Iterable[_Part] = map_parts(self._read, self._in_parts(others))
        self.new_keys: set[str] = set()
        self.damaged_keys: set[str] = set()
        """Both are known once `new_instructions` has ended."""

    def _in_parts(self, keys: Iterable[str]) -> list[list[str]]:
        parts: list[list[str]] = []
        size = _PROTO_BYTES_AT_A_TIME
        for key in keys:
            if size >= _PROTO_BYTES_AT_A_TIME:
                parts.append([])
                size = 0
            parts[-1].append(key)
            size += len(self._protos[key])
        return parts

    def _read(self, keys: Sequence[str]) -> _Part:
        protos = [self._protos[key] for key in keys]
        rows = read_instructions(protos)
        damaged_keys = {keys[position] for position in damaged_protos(protos, rows)}
        content_keys = pa.array(keys, pa.large_string()).take(rows["proto"])
        return _Part(keys, rows.append_column("content_key", content_keys), damaged_keys)

    def unfused_instructions(self) -> pl.DataFrame | None:
        """Of the needed protos. None if there are none."""
        tables = [part.instructions for part in self._needed]
        unfused = [rows.filter(rows["fused_into"].is_null()) for rows in tables]
        return pl.DataFrame(pa.concat_tables(unfused)) if unfused else None

    def new_instructions(self) -> Iterator[pa.Table]:
        """The `hlo_instructions` table, in parts."""
        for keys, rows, damaged_keys in chain(self._needed, self._others):
            is_new = pa.array([key not in self._stored_keys for key in keys])
            # A damaged one is not marked as stored, so that each capture that holds it is told so.
            self.new_keys |= {key for key in keys if key not in self._stored_keys} - damaged_keys
            self.damaged_keys |= damaged_keys
            new_rows = rows.filter(is_new.take(rows["proto"])) if is_new.false_count else rows
            yield new_rows.rename_columns({"opcode": "hlo_opcode"})
        self._needed.clear()
