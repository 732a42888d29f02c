"""The stored tables and their columns, as `tables.toml` and `columns.toml` declare them."""

import tomllib
from dataclasses import dataclass
from importlib.resources import files
from typing import Any


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    description: str


@dataclass(frozen=True)
class Table:
    name: str
    description: str
    columns: tuple[Column, ...]
    delta_columns: tuple[str, ...]
    plain_columns: tuple[str, ...]
    is_fact: bool
    is_raw: bool
    """Whether `forget --events-only` drops its rows."""

    @property
    def is_long(self) -> bool:
        """Whether it grows with the events."""
        return bool(self.delta_columns)

    @property
    def is_shared(self) -> bool:
        """Whether its rows are of a content, such as a schedule, and not of a capture."""
        return any(column.name == "copy_id" for column in self.columns)


def _declared(file_name: str) -> dict[str, Any]:
    return tomllib.loads((files("xkpipe.store") / file_name).read_text(encoding="utf-8"))


COLUMNS = {name: Column(name, *entry) for name, entry in _declared("columns.toml").items()}

TABLES = {
    name: Table(
        name,
        entry["description"],
        tuple(COLUMNS[column] for column in entry["columns"].split()),
        tuple(entry.get("delta", "").split()),
        tuple(entry.get("plain", "").split()),
        entry.get("is_fact", False),
        entry.get("is_raw", False),
    )
    for name, entry in _declared("tables.toml").items()
}

CATALOG = "catalog"
