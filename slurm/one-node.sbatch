#!/bin/bash
# One node. Submit it from the workflow's folder: sbatch one-node.sbatch
# If the time runs out, submit it again. It goes on where it stopped.
#SBATCH --nodes=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=64G
#SBATCH --time=03:00:00

exec packrun run study.toml
