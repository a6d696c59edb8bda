"""Makes synthetic scans of a spinal cord of known area: python3 make_dataset.py FOLDER"""

import math
import random
import sys
from pathlib import Path

import nifti

SUBJECTS = 16
WIDTH, DEPTH, VOXEL_MM = 56, 24, 0.5
MEAN_AREA = {"control": 76.0, "patient": 64.0}
TISSUE, CORD, FLUID, NOISE = 250, 400, 900, 60


def make_scan(area: float, rng: random.Random) -> nifti.Scan:
    """An elliptical cord that sways from slice to slice, in a ring of bright fluid."""
    short_axis = math.sqrt(area / math.pi / 1.4) / VOXEL_MM
    slices = []
    for z in range(DEPTH):
        centre_x, centre_y = WIDTH / 2 + 2 * math.sin(z / 5), WIDTH / 2 + 2 * math.cos(z / 7)
        radii = (math.hypot((x - centre_x) / 1.4, y - centre_y) / short_axis
                 for y in range(WIDTH) for x in range(WIDTH))
        signal = (CORD if r < 1 else FLUID if r < 1.7 else TISSUE for r in radii)
        slices.append([round(rng.gauss(value, NOISE)) for value in signal])
    return nifti.Scan(WIDTH, VOXEL_MM, slices)


def main(folder: Path) -> None:
    rng = random.Random(1)
    rows = ["participant_id\tgroup\ttrue_area"]
    for number in range(1, SUBJECTS + 1):
        subject, group = f"sub-{number:02}", "control" if number % 2 else "patient"
        area = rng.gauss(MEAN_AREA[group], 5)
        nifti.write(folder / subject / "anat" / f"{subject}_T2w.nii.gz", make_scan(area, rng))
        rows.append(f"{subject}\t{group}\t{area:.2f}")
    (folder / "participants.tsv").write_text("\n".join(rows) + "\n")
    print(f"made {SUBJECTS} subjects in {folder}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    main(Path(sys.argv[1]))
