"""The file: a zip of one JSON document and the `.npy` arrays that it refers to."""

import io
import json
import math
import struct
import zipfile
import zlib
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from ..errors import InputError
from ..limits import MAX_DESIGN_VALUES
from ..version import __version__

FORMAT_VERSION = 1
ARRAY_KINDS = "biufmM"
ZIP_SIGNATURE = b"PK\x03\x04"

_MANIFEST = "tailcheck.json"
_FIRST_NAME_OFFSET = 30  # of the first member's name in a zip file
_ARRAY_KEY = "$array"
# A file may expand to a fixed size plus a multiple of its own, which excludes a zip bomb.
_MAX_EXPANSION = 100
_BASE_MANIFEST_BYTES = 2**24
_BASE_ARRAY_BYTES = 2**29


class NewerFormatError(Exception):
    """The file has a format version, type or field that this release does not define."""


def write_container(content: object) -> bytes:
    """Return the file for `content`, which consists of JSON values and numeric arrays."""
    arrays: dict[object, tuple[str, NDArray[Any]]] = {}

    def reference_array(array: NDArray[Any]) -> dict[str, str]:
        key = array.ctypes.data, array.shape, array.strides, array.dtype  # views of the same memory are stored once
        return {_ARRAY_KEY: arrays.setdefault(key, (f"arrays/{len(arrays)}.npy", array))[0]}

    document = {"format_version": FORMAT_VERSION, "written_by": __version__, "content": content}
    manifest = json.dumps(document, default=reference_array, allow_nan=False, separators=(",", ":"))
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), manifest, zipfile.ZIP_DEFLATED)
        for name, array in arrays.values():
            info = zipfile.ZipInfo(name)
            info.file_size = array.nbytes  # selects zip64 for a large member
            if 2 * np.count_nonzero(array) < array.size:  # deflating other floats is slow and saves little
                info.compress_type, info.compress_level = zipfile.ZIP_DEFLATED, 1
            with archive.open(info, "w") as member:
                npy.write_array(member, array, (1, 0), allow_pickle=False)
    return file.getvalue()


def read_container(file: BinaryIO, name: str) -> object:
    """Invert `write_container`. `name` identifies the file in messages."""
    header, file_size = file.read(_FIRST_NAME_OFFSET + len(_MANIFEST)), file.seek(0, io.SEEK_END)
    foreign_error = InputError(f"{name} is a zip file, but not one that tailcheck wrote: it has no {_MANIFEST}.")
    try:
        archive = zipfile.ZipFile(file)
    except zipfile.BadZipFile, NotImplementedError, ValueError, OSError:
        if not _MANIFEST.encode().startswith(header[_FIRST_NAME_OFFSET:]):
            raise foreign_error from None
        raise InputError(f"{name} is truncated: its zip directory is missing. Copy or save it again.") from None
    with archive:
        if _MANIFEST not in archive.namelist():
            raise foreign_error
        try:
            return _ArchiveReader(archive, file_size).read_content()
        except (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, RuntimeError) as error:
            raise ValueError(error) from error


class _ArchiveReader:
    def __init__(self, archive: zipfile.ZipFile, file_size: int) -> None:
        self._archive, self._expansion_bytes = archive, _MAX_EXPANSION * file_size
        self._remaining_bytes = _BASE_ARRAY_BYTES + self._expansion_bytes
        self._arrays: dict[str, NDArray[Any]] = {}

    def read_content(self) -> object:
        text = self._read_member(_MANIFEST, _BASE_MANIFEST_BYTES + self._expansion_bytes)
        document = json.loads(text)
        if document["format_version"] > FORMAT_VERSION:
            raise NewerFormatError(f"format version {document['format_version']}, from {document.get('written_by')}")
        return json.loads(text, object_hook=self._resolve_reference)["content"]

    def _read_member(self, name: str, max_bytes: int) -> bytes:
        info = self._archive.getinfo(name)
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{name} has the unsupported compression method {info.compress_type}")
        if info.file_size > max_bytes:
            raise ValueError(f"{name} expands to {info.file_size:,} bytes, past the limit of {max_bytes:,}")
        with self._archive.open(info) as member:
            return member.read(info.file_size)

    def _resolve_reference(self, node: dict[str, Any]) -> object:
        if (name := node.get(_ARRAY_KEY)) is None:
            return node
        if name not in self._arrays:
            self._arrays[name] = _parse_array(self._read_member(name, self._remaining_bytes))
        self._remaining_bytes -= self._arrays[name].nbytes  # for each reference, as its decoder may copy the array
        if self._remaining_bytes < 0:
            raise ValueError("its array references expand past the size limit")
        return self._arrays[name]


def _parse_array(content: bytes) -> NDArray[Any]:
    """`numpy.load` would allocate the shape in the header before it reads any data."""
    file = io.BytesIO(content)
    npy.read_magic(file)
    shape, is_fortran_order, dtype = npy.read_array_header_1_0(file)
    if dtype.kind not in ARRAY_KINDS or math.prod(max(length, 1) for length in shape) > 2 * MAX_DESIGN_VALUES:
        raise ValueError(f"an array has the unsupported dtype {dtype} or shape {shape}")
    values = np.frombuffer(content, dtype, offset=file.tell()).astype(dtype.newbyteorder("="))
    return values.reshape(shape, order="F" if is_fortran_order else "C")
