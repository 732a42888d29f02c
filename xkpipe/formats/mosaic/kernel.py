"""What a Mosaic body says about its kernel."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Buffer:
    role: str
    """`input`, `output`, `scratch` or `scalar_prefetch`; `operand` if inputs cannot be told from outputs."""
    position: int
    """Within the role, from 0. An operand that `emit_pipeline` reads in several ways has several rows."""
    shape: str
    """The block, as HLO prints it. Mosaic's integers have no sign, so all read as signed."""
    memory_space: str
    buffer_count: int | None
    pipeline: str | None
    """`grid` or `emit_pipeline`. None if no pipeline moves it, or its one block is copied only once."""
    bytes: int | None
    """Of all its buffers, before padding to tiles. None for semaphores, and for what stays in HBM."""
    source: str | None


@dataclass(frozen=True)
class Matmul:
    lhs: str
    rhs: str
    result: str
    m: int | None
    """Batch dimensions are in none of `m`, `k` and `n`."""
    k: int | None
    n: int | None
    count: int
    """Occurrences in the text with these shapes and this source, not executions."""
    source: str | None


@dataclass(frozen=True)
class MosaicKernel:
    name: str | None
    variant: str
    text: str
    mosaic_version: int | None
    grid: tuple[int | None, ...] | None
    """None for a dynamic bound."""
    dimension_semantics: tuple[str, ...]
    scopes: tuple[str, ...]
    dma_count: int
    """Places in the text that start a DMA."""
    buffers: tuple[Buffer, ...]
    matmuls: tuple[Matmul, ...]
    grid_source: str | None = None
    """`grid`: the call's own. Without one, `emit_pipeline`: the axes that its loop counts through, which
    leaves out those of size 1; or `emit_pipeline_steps`: only their product, as one axis."""
