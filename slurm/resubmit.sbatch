#!/bin/bash
# Short jobs, one after another until the work is done. Each queues the next as it starts, so the work
# goes on even if one is killed outright. To stop them all: packrun cancel study.toml
#SBATCH --ntasks=64
#SBATCH --mem-per-cpu=4G
#SBATCH --time=01:00:00
# Keep the output if Slurm starts this job again after preempting it.
#SBATCH --open-mode=append

# The whole script runs in every job, so lines before this one must be safe to repeat.
exec packrun run study.toml --resubmit
