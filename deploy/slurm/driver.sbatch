#!/bin/bash
# Runs a fera command, and with it the scheduler, as a job. From the environment that has fera:
#   sbatch driver.sbatch run experiment.toml --out results --cluster cluster.toml
#SBATCH --job-name=fera
#SBATCH --output=fera-%j.log
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=2
#SBATCH --mem=8G
#SBATCH --time=12:00:00
# SIGTERM before the walltime expires lets the command cancel its workers' jobs.
#SBATCH --signal=B:TERM@120

# The workers' jobs would inherit this job's requests, and some of those conflict with their own.
unset "${!SLURM_MEM_@}" "${!SLURM_CPU@}" "${!SLURM_TRES_@}"
exec fera "$@"
