"""Bytes to Arrow, a module per format."""

from enum import StrEnum


class Format(StrEnum):
    XSPACE = "xspace"
    TRACE_JSON = "trace_json"
    LLO_DUMP = "llo_dump"
