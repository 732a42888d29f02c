"""An ingest from start to end."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from importlib import import_module
from typing import TYPE_CHECKING, Literal, get_args

from xkpipe.config.settings import Config
from xkpipe.errors import UsageError
from xkpipe.formats.content import Content
from xkpipe.ingest.committer import Committer
from xkpipe.ingest.discovery import Candidate, discover
from xkpipe.ingest.notes import surprises
from xkpipe.ingest.planning import Needs, split_unchanged, whole_places
from xkpipe.ingest.summary import IngestSummary, summarize, twins_of_forgotten
from xkpipe.ingest.writing import writing
from xkpipe.store.entries import Entry
from xkpipe.store.log import create_store, reading_from
from xkpipe.store.storage import Storage

if TYPE_CHECKING:
    from xkpipe.ingest.batch import BatchResult
    from xkpipe.ingest.engine import Engine

Progress = Callable[[float, int], None]
"""Told the bytes done and the bytes to do, from any thread."""

EngineName = Literal["local", "ray"]


@dataclass(frozen=True)
class Execution:
    """Where batches run."""

    engine: EngineName = "local"
    address: str | None = None
    workers: int | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise UsageError("workers must be 1 or more.")
        if self.engine not in get_args(EngineName):
            raise UsageError(f"{self.engine!r} is no engine. Give `local` or `ray`.")
        if self.address and self.engine != "ray":
            raise UsageError("--address names a Ray cluster. Add --engine ray.")

    def start(self) -> "Engine":
        if self.engine == "ray":
            from xkpipe.ingest.ray_engine import RayEngine

            return RayEngine(self.address, self.workers)
        from xkpipe.ingest.engine import ThreadEngine

        return ThreadEngine(self.workers or available_cores())


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def ingest(
    storage: Storage,
    paths: Iterable[str | os.PathLike[str]],
    *,
    given: Config,
    needs: Needs,
    execution: Execution,
    progress: Progress | None = None,
    with_database: bool = True,
) -> IngestSummary:
    found = discover(paths, given)
    with reading_from(storage):
        committer = Committer(create_store(storage), needs)
    unchanged, fresh = split_unchanged(committer.catalog, found.candidates, needs)
    with writing(committer.snapshot, with_database=with_database) as prepare:
        results = _store(committer, fresh, unchanged, execution, progress, prepare) if fresh else []
    summary = summarize(
        committer.catalog,
        [sighting.entry for result in results for sighting in result.sightings],
        {content_id for result in results for content_id in result.stored_ids},
        unchanged,
        found.errors,
    )
    notes = surprises(committer.catalog, found.candidates, given, has_unchanged=summary.unchanged > 0)
    unrestored = twins_of_forgotten(committer.catalog, unchanged) if needs.restore else ()
    return replace(summary, notes=(*found.notes, *summary.notes, *notes, *unrestored))


def _store(
    committer: Committer,
    fresh: Sequence[Candidate],
    unchanged: Sequence[Entry],
    execution: Execution,
    progress: Progress | None,
    prepare_database: Callable[[], None],
) -> list["BatchResult"]:
    read = _reading_ahead(fresh[0]) if execution.engine == "local" else Candidate.read
    # Imported here, so that a repeat ingest does not wait for the decoder.
    from xkpipe.ingest.scheduler import run_batches

    def meanwhile() -> None:
        """Imports hold one core for half a second, while the first files are decoded on the others."""
        if execution.engine == "local":
            import_module("xkpipe.ingest.deriving")
        prepare_database()

    on_bytes = _running_total(progress, sum(candidate.size_bytes or 0 for candidate in fresh))
    return run_batches(
        committer,
        execution.start(),
        fresh,
        whole_places(unchanged),
        read=read,
        on_bytes=on_bytes,
        meanwhile=meanwhile,
    )


def _reading_ahead(first: Candidate) -> Callable[[Candidate], Content]:
    """`Candidate.read`, with the first file read and hashed while the decoder is still being imported."""
    thread = ThreadPoolExecutor(1)
    ahead = {first.location: thread.submit(first.read)}
    thread.shutdown(wait=False)
    return lambda wanted: ahead.pop(wanted.location).result() if wanted.location in ahead else wanted.read()


def _running_total(progress: Progress | None, total: int) -> Callable[[float], None]:
    done, lock = 0.0, threading.Lock()

    def advance(size: float) -> None:
        nonlocal done
        with lock:
            done += size
            if progress:
                progress(min(done, total), total)

    return advance
