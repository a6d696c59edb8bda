"""Prints the cord's mean cross-sectional area in mm2: python3 measure.py SCAN"""

import statistics
import sys
from pathlib import Path

import nifti


def denoise(plane: list[int], width: int) -> list[int]:
    """A median filter of 3 x 3, which keeps edges where they are."""
    offsets = [dy * width + dx for dy in (-1, 0, 1) for dx in (-1, 0, 1)]
    return [sorted(plane[(at + offset) % len(plane)] for offset in offsets)[4] for at in range(len(plane))]


def fluid_threshold(plane: list[int]) -> float:
    """Halfway between the means of the dark and the bright voxels, repeated until it settles."""
    threshold, before = (min(plane) + max(plane)) / 2, -1.0
    while abs(threshold - before) > 0.5:
        dark = statistics.fmean(value for value in plane if value <= threshold)
        bright = statistics.fmean(value for value in plane if value > threshold)
        threshold, before = (dark + bright) / 2, threshold
    return threshold


def cord_voxels(plane: list[int], width: int) -> int:
    """The size of the dark region that the fluid encloses."""
    threshold = fluid_threshold(plane)
    fluid = [at for at, value in enumerate(plane) if value > threshold]
    row, column = (round(statistics.fmean(axis)) for axis in zip(*(divmod(at, width) for at in fluid)))
    cord, frontier = set(), [row * width + column]
    while frontier:
        at = frontier.pop()
        if not 0 <= at < len(plane):
            raise SystemExit("the fluid does not enclose the cord")
        if at not in cord and plane[at] <= threshold:
            cord.add(at)
            frontier += [at - 1, at + 1, at - width, at + width]
    return len(cord)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    scan = nifti.read(Path(sys.argv[1]))
    counts = [cord_voxels(denoise(plane, scan.width), scan.width) for plane in scan.slices]
    print(f"{statistics.fmean(counts) * scan.voxel_mm ** 2:.2f}")
