"""A progress bar on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def track_progress(total: int, unit: str, progress: bool | None) -> Iterator[Callable[[int], object]]:
    """Yield the function that advances the bar. With `progress=None`, a terminal shows it after half a second."""
    # Not tqdm's `disable`: a disabled bar still costs the import, a monitor thread and a multiprocessing lock.
    if not (progress or (progress is None and sys.stderr is not None and sys.stderr.isatty())):
        yield lambda count: None
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=f" {unit}", leave=False, delay=0 if progress else 0.5) as progress_bar:
        yield progress_bar.update
