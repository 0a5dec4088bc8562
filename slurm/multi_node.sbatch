#!/usr/bin/env bash
# Runs a file of requests on several nodes, into one file of results. If it is cut short, submit it again to go on.
# usage: sbatch [SBATCH OPTION...] slurm/multi_node.sbatch REQUESTS RESULTS --model M [FLAG...]
# INFER_DIST is the program; by default build/infer_dist, from where you submit. Every node must see the program
# and the model at the same paths.

#SBATCH --job-name=infer_dist
#SBATCH --nodes=2
# One rank for each GPU, so change these two together. With --gpus-per-task the ranks could not see each other's
# GPUs, which can cost NCCL its direct paths.
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
# For loading weights, and on rank 0 for reading requests and writing results.
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-gpu=16G
#SBATCH --time=4:00:00
# Two minutes before the limit, the ranks are told to save their work and exit with code 75. B: sends the signal
# to this script's process, which by then is srun, or mpirun in its place. Both pass it on.
#SBATCH --signal=B:USR1@120
# A job that is preempted and requeued keeps its log.
#SBATCH --open-mode=append

set -euo pipefail
(($# > 2)) || { echo "error: give REQUESTS RESULTS --model M [FLAG...]" >&2 && exit 2; }

# NCCL then says why it cannot connect. If it takes the wrong network, set NCCL_SOCKET_IFNAME or NCCL_IB_HCA.
export NCCL_DEBUG=${NCCL_DEBUG:-WARN}

# --mpi=pmix       joins the tasks into one job
# --cpus-per-task  is not inherited by srun in some versions of SLURM
# --wait           kills what is left this many seconds after the first rank has ended, such as a frozen rank
# --distribution   gives a node's ranks consecutive numbers
exec srun --mpi=pmix --cpus-per-task="$SLURM_CPUS_PER_TASK" --wait="${SLURM_WAIT:-60}" --distribution=block \
  "${INFER_DIST:-build/infer_dist}" -i "$1" -o "$2" "${@:3}"
