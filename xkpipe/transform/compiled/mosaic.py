"""A Pallas call's Mosaic kernel, as tables."""

from collections.abc import Iterator
from dataclasses import asdict

import polars as pl

from xkpipe.formats.mosaic.kernel import MosaicKernel


def mosaic_tables(kernel: MosaicKernel) -> Iterator[tuple[str, pl.DataFrame]]:
    schema = {
        "mlir": pl.String(),
        "mosaic_version": pl.Int64(),
        "grid_bounds": pl.List(pl.Int64),
        "grid_source": pl.String(),
        "dimension_semantics": pl.List(pl.String),
        "scope_names": pl.List(pl.String),
        "dma_count": pl.Int64(),
    }
    row = (
        kernel.text,
        kernel.mosaic_version,
        None if kernel.grid is None else list(kernel.grid),
        kernel.grid_source,
        list(kernel.dimension_semantics),
        list(kernel.scopes),
        kernel.dma_count,
    )
    yield "mosaic_kernels", pl.DataFrame([row], schema, orient="row")
    if kernel.buffers:
        buffers = pl.DataFrame([asdict(buffer) for buffer in kernel.buffers], infer_schema_length=None)
        yield "mosaic_buffers", buffers.rename({"bytes": "buffer_bytes"})
    if kernel.matmuls:
        matmuls = pl.DataFrame([asdict(matmul) for matmul in kernel.matmuls], infer_schema_length=None)
        yield "mosaic_matmuls", matmuls.rename({"count": "occurrences"})
