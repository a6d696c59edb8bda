"""Just enough of the NIfTI-1 format for this example: 16-bit volumes with cubic voxels."""

import gzip
import struct
from dataclasses import dataclass
from pathlib import Path

HEADER_SIZE = 348
DATA_OFFSET = 352
INT16 = 4


@dataclass
class Scan:
    width: int
    voxel_mm: float
    slices: list[list[int]]  # Each is width x width, row by row.


def write(path: Path, scan: Scan) -> None:
    header = bytearray(DATA_OFFSET)
    struct.pack_into("<i", header, 0, HEADER_SIZE)
    struct.pack_into("<8h", header, 40, 3, scan.width, scan.width, len(scan.slices), 1, 1, 1, 1)
    struct.pack_into("<2h", header, 70, INT16, 16)
    struct.pack_into("<4f", header, 76, 1, *[scan.voxel_mm] * 3)
    struct.pack_into("<f", header, 108, DATA_OFFSET)
    header[344:348] = b"n+1\0"
    path.parent.mkdir(parents=True, exist_ok=True)
    voxels = b"".join(struct.pack(f"<{len(plane)}h", *plane) for plane in scan.slices)
    path.write_bytes(gzip.compress(header + voxels, compresslevel=1))


def read(path: Path) -> Scan:
    data = gzip.decompress(path.read_bytes())
    width, height, depth = struct.unpack_from("<3h", data, 42)
    if data[344:348] != b"n+1\0" or struct.unpack_from("<h", data, 70)[0] != INT16 or width != height:
        raise SystemExit(f"{path} is not a 16-bit NIfTI-1 volume with square slices")
    size = width * width
    slices = [list(struct.unpack_from(f"<{size}h", data, DATA_OFFSET + 2 * size * z)) for z in range(depth)]
    return Scan(width, struct.unpack_from("<f", data, 80)[0], slices)
