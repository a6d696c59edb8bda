#!/bin/bash
# Two GPUs, and CPUs for the steps that need none. For one kind of GPU, write --gres=gpu:a100:2.
# Each task sees only its own device, in CUDA_VISIBLE_DEVICES.
#SBATCH --nodes=1
#SBATCH --gres=gpu:2
#SBATCH --cpus-per-task=12
#SBATCH --mem=64G
#SBATCH --time=03:00:00

exec packrun run study.toml
