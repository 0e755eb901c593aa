"""The size limits, above which input is rejected before any computation. docs/limits.md lists them."""

MAX_ROWS = 20_000_000  # after rows are repeated by their frequencies
MAX_COLUMNS = 5_000  # coefficients
MAX_DESIGN_VALUES = 500_000_000  # stored numbers in the design matrix: 4 GB
MAX_REPLICATES = 100_000
MAX_THRESHOLDS = 200
MAX_LAYERS = 50
MAX_FILE_BYTES = 4_000_000_000
