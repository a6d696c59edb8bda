"""Compares the groups, and the measured areas with the true ones: python3 summarize.py TABLE FOLDER"""

import csv
import statistics
import sys
from pathlib import Path


def main(table: Path, folder: Path) -> None:
    groups: dict[str, list[float]] = {}
    errors = []
    for row in csv.DictReader(table.read_text().splitlines(), delimiter="\t"):
        area = float((folder / f"{row['participant_id']}.txt").read_text())
        groups.setdefault(row["group"], []).append(area)
        errors.append(abs(area / float(row["true_area"]) - 1))
    print("group    subjects  cord area (mm2)")
    for group, areas in groups.items():
        print(f"{group:8} {len(areas):8}  {statistics.fmean(areas):.1f} +- {statistics.stdev(areas):.1f}")
    print(f"largest error against the true area: {max(errors):.1%}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        raise SystemExit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
