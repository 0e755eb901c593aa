"""How many replicates are simulated and refitted together."""

from ..families import DISPERSION
from ..models.rows import TILE_CELLS
from ..models.spec import ModelSpec

_MAX_BLOCK_BYTES = 160 * 2**20  # bounds a block's memory, whatever the number of replicates
_BLOCK_CELLS = 650_000  # enough to hide the cost of a block's calls from Python, and few enough to stay in cache
_MAX_BLOCK_SIZE, _MAX_PLAIN_BLOCK_SIZE = 500, 1000
_MAX_WIDE_BLOCK_ROWS = 150_000


def choose_block_size(spec: ModelSpec | None, row_count: int, replicate_count: int, cell_bytes: int) -> int:
    """Enough replicates to reuse each tile of the design, and few enough to stay small."""
    # A check that takes milliseconds gains nothing from workers or from a progress bar.
    is_plain = spec is not None and spec.is_plain and set(spec.constants) <= {DISPERSION}
    if is_plain and replicate_count <= min(TILE_CELLS // row_count, _MAX_PLAIN_BLOCK_SIZE):
        return replicate_count
    preferred_size = max(_BLOCK_CELLS // row_count, 64 if row_count <= _MAX_WIDE_BLOCK_ROWS else 32)
    limit = min(preferred_size, _MAX_BLOCK_SIZE, _MAX_BLOCK_BYTES // (row_count * cell_bytes))
    limit = max(4, limit - limit % 4)  # products take four at a time
    return -(-replicate_count // -(-replicate_count // limit))
