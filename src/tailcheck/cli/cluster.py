"""Run the replicates on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import InputError


@contextmanager
def connect_to_cluster(address: str | None) -> Iterator[None]:
    """Make the Dask scheduler at `address` joblib's backend. With None, the backend is unchanged."""
    if address is None:
        yield
        return
    import joblib

    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Install tailcheck with its extra: tailcheck[dask].") from None
    try:
        client = Client(address, timeout=10)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    with client, joblib.parallel_config(backend="dask"):
        yield
