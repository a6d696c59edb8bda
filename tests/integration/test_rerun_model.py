"""Random workflows through random days. PACKRUN_MODEL_SEEDS=1-5000 picks other seeds."""

import os

import pytest
from harness.rerun_model import RerunModel

FIRST, LAST = map(int, os.environ.get("PACKRUN_MODEL_SEEDS", "1-60").split("-"))


@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
def test_just_what_the_rules_call_for_runs_again(study, seed):
    model = RerunModel(study, seed)
    try:
        model.play(days=5)
    finally:
        print(f"seed {seed}", *model.story, (study.folder / study.file).read_text(), sep="\n")
