"""Reads many protobuf messages of one type at once, into columns."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from xkpipe.formats import wire
from xkpipe.formats.schemas import MESSAGES, Field
from xkpipe.formats.wire import Bytes, Integers

Mask = NDArray[np.bool_]
MessageType = str | tuple[Field, ...]
"""A name in `schemas.MESSAGES`, or the fields themselves, numbered below 8192."""

_WIRE_TYPES = {"int64": wire.VARINT, "uint64": wire.VARINT, "double": wire.FIXED64}
_USEFUL_IF_CUT = ("XPlane", "XLine")
_MOST_ELEMENTS_GUESSED = 1 << 20


@dataclass(frozen=True)
class Spans:
    """Byte ranges of one buffer, each with the row of the message that holds it."""

    data: Bytes
    parents: Integers
    starts: Integers
    ends: Integers

    @classmethod
    def of(cls, payloads: list[bytes]) -> "Spans":
        lengths = np.array([len(payload) for payload in payloads], np.int64)
        ends = np.cumsum(lengths)
        return cls(np.frombuffer(b"".join(payloads), np.uint8), np.arange(len(ends)), ends - lengths, ends)

    @classmethod
    def of_array(cls, payloads: pa.LargeBinaryArray) -> "Spans":
        """Without a copy. A null is empty."""
        _, offsets, data = payloads.buffers()
        bounds = np.frombuffer(offsets, np.int64)[payloads.offset :][: len(payloads) + 1]
        return cls(np.frombuffer(data or b"", np.uint8), np.arange(len(payloads)), bounds[:-1], bounds[1:])

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Mask | Integers | slice) -> "Spans":
        return Spans(self.data, self.parents[rows], self.starts[rows], self.ends[rows])

    def emptied(self, rows: Mask) -> "Spans":
        return Spans(self.data, self.parents, self.starts, np.where(rows, self.starts, self.ends))

    def binary(self, present: Mask | None = None) -> pa.Array:
        """A copy of each range; null outside `present`."""
        if present is not None and not present.any():
            return pa.nulls(len(self), pa.large_binary())
        lengths = self.ends - self.starts
        offsets = running_total(lengths if present is None else lengths * present)
        output = np.empty(offsets[-1], np.uint8)
        wire.copy_spans(self.data, self.starts, offsets, output)
        buffers = [_validity(present), pa.py_buffer(offsets), pa.py_buffer(output)]
        return pa.Array.from_buffers(pa.large_binary(), len(self), buffers)

    def text(self, present: Mask | None = None) -> pa.Array:
        """Like `binary`, as UTF-8 with invalid bytes replaced."""
        binary = self.binary(present)
        text = pa.Array.from_buffers(pa.large_string(), len(binary), binary.buffers())
        try:
            text.validate(full=True)
        except pa.ArrowInvalid:
            mended = [None if raw is None else raw.decode(errors="replace") for raw in binary.to_pylist()]
            return pa.array(mended, pa.large_string())
        return text

    def varints(self) -> tuple[Integers, Integers]:
        """How many integers each range holds, and all of them."""
        values = np.empty((self.ends - self.starts).sum(), np.int64)
        counts = np.zeros(len(self), np.int64)
        wire.unpack_varints(self.data, self.starts, self.ends, values, counts)
        return counts, values[: counts.sum()]

    def varint_lists(self, parent_count: int) -> pa.Array:
        """For each parent, the integers of a repeated field, packed or not."""
        counts, values = self.varints()
        offsets = running_total(counts)[np.searchsorted(self.parents, np.arange(parent_count + 1))]
        return pa.LargeListArray.from_arrays(offsets, values)


def running_total(counts: Integers) -> Integers:
    """The sum before each count, and then the total."""
    totals = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=totals[1:])
    return totals


def nullable(values: NDArray[np.generic], present: Mask) -> pa.Array:
    """An Arrow view of `values` that is null outside `present`."""
    buffers = [_validity(present), pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def _validity(present: Mask | None) -> pa.Buffer | None:
    if present is None or present.all():
        return None
    return pa.py_buffer(np.packbits(present, bitorder="little"))


class _Layout:
    """Where the scanner puts each field of a message type. The members of a oneof share a slot."""

    def __init__(self, fields: tuple[Field, ...]) -> None:
        self.fields = {field.name: field for field in fields}
        self.slot_of_tag = np.full(8 * (max(field.number for field in fields) + 1), wire.IGNORED)
        slots: dict[str, int] = {}
        for field in fields:
            if field.mode == "repeated":
                slot = wire.REPEATED_IF_CUT if field.type in _USEFUL_IF_CUT else wire.REPEATED
                self.slot_of_tag[field.number << 3 | wire.DELIMITED] = slot
            else:
                slot = slots.setdefault("oneof" if field.mode == "oneof" else field.name, len(slots))
            self.slot_of_tag[self.tag(field.name)] = slot
        self.slot_count = len(slots)
        self.repeated_count = sum(field.mode == "repeated" for field in fields)

    def tag(self, name: str) -> int:
        field = self.fields[name]
        return field.number << 3 | _WIRE_TYPES.get(field.type, wire.DELIMITED)

    def slot(self, name: str) -> int:
        return int(self.slot_of_tag[self.tag(name)])


@cache
def _layout(message_type: MessageType) -> _Layout:
    return _Layout(MESSAGES[message_type] if isinstance(message_type, str) else message_type)


class Messages:
    """The fields of the messages at `spans`. Of a damaged one, those before the damage."""

    def __init__(self, message_type: MessageType, spans: Spans, *, counts_only: bool = False) -> None:
        self._layout, self._data = _layout(message_type), spans.data
        shape = (self._layout.slot_count, len(spans))
        self._tags = np.zeros(shape, np.uint16)
        self._values, self._lengths = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
        self.element_counts: Integers = np.empty(len(spans), np.int64)
        self.faults: Bytes = np.empty(len(spans), np.uint8)
        has_elements = self._layout.repeated_count and not counts_only
        # An element takes two bytes at least, and memory that is never written costs nothing.
        room = min(int((spans.ends - spans.starts).sum()) // 2, _MOST_ELEMENTS_GUESSED) if has_elements else 0
        count = self._scan(spans, room)
        if has_elements and count > room:
            self._scan(spans, count)

    def _scan(self, spans: Spans, room: int) -> int:
        elements = np.empty((4, room), np.int64)
        columns = (self._tags, self._values, self._lengths, elements, self.element_counts, self.faults)
        count = wire.scan_messages(self._data, spans.starts, spans.ends, self._layout.slot_of_tag, *columns)
        self._elements = elements[:, :count]
        return count

    def reorder(self, order: Integers) -> None:
        """For a message type with no repeated fields."""
        self._tags, self.faults = self._tags.take(order, axis=1), self.faults[order]
        self._values, self._lengths = self._values.take(order, axis=1), self._lengths.take(order, axis=1)

    def has(self, name: str) -> Mask:
        is_set: Mask = self._tags[self._layout.slot(name)] == self._layout.tag(name)
        return is_set

    def numbers_set(self, name: str) -> Bytes:
        """Which field of this one's oneof was set, by its number, which is below 256; 0 for none."""
        numbers: Bytes = (self._tags[self._layout.slot(name)] >> 3).astype(np.uint8)
        return numbers

    def bits(self, name: str) -> Integers:
        """The 64 bits of a numeric field, or of whichever member of its oneof was set; else 0."""
        bits: Integers = self._values[self._layout.slot(name)]
        return bits

    def spans(self, name: str) -> Spans:
        """One range for each message; empty where no delimited field was set."""
        starts, lengths = self.bits(name), self._lengths[self._layout.slot(name)]
        return Spans(self._data, np.arange(len(starts)), starts, starts + lengths)

    def elements(self, name: str) -> Spans:
        """The elements of a repeated field, in wire order."""
        parents, tags, starts, ends = self._elements
        spans = Spans(self._data, parents, starts, ends)
        if self._layout.repeated_count == 1:
            return spans
        return spans[tags >> 3 == self._layout.fields[name].number]
