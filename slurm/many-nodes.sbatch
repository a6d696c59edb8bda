#!/bin/bash
# 250 CPUs, wherever Slurm finds them. This usually starts sooner than whole nodes do.
# Each node's share must hold the largest task: for tasks of several CPUs, add --cpus-per-task.
#SBATCH --ntasks=250
#SBATCH --mem-per-cpu=4G
#SBATCH --time=03:00:00
# Go on without a node that fails.
#SBATCH --no-kill

# No srun: packrun starts itself on every node.
exec packrun run study.toml
