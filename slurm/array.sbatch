#!/bin/bash
# Ten small jobs that share the workflow. They fit into gaps where one large job would wait.
# Each takes tasks as it has room, and leaves when there are none. The array index plays no part.
#SBATCH --array=1-10
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=03:00:00

exec packrun run study.toml
