#!/usr/bin/env bash
# Runs a file of requests, and goes back into the queue after a time limit, preemption or failure until all are done.
# usage: sbatch [SBATCH OPTION...] slurm/requeue.sbatch REQUESTS RESULTS --model M [FLAG...]
# INFER_DIST is the program; by default build/infer_dist, from where you submit.
# IDLE_RUNS is how many runs in a row may save nothing before it gives up; by default 10, which leaves room for
# finding a request that crashes the engine.

#SBATCH --job-name=infer_dist
# Any number of nodes works.
#SBATCH --nodes=1
# One rank for each GPU, so change these two together. With --gpus-per-task the ranks could not see each other's
# GPUs, which can cost NCCL its direct paths.
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
# For loading weights, and on rank 0 for reading requests and writing results.
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-gpu=16G
# The limit of each run. Two minutes before it, the ranks are told to save their work and exit with code 75.
#SBATCH --time=4:00:00
# B: sends the signal to this script, which passes it on. Ranks that mpirun starts would miss one sent to job steps.
#SBATCH --signal=B:USR1@120
# Lets this script, and SLURM after a preemption or a node's failure, requeue the job. All runs share one log.
#SBATCH --requeue
#SBATCH --open-mode=append

set -euo pipefail
status=0
trap 'status=75' USR1 # the time is up before the ranks have started
(($# > 2)) || { echo "error: give REQUESTS RESULTS --model M [FLAG...]" >&2 && exit 2; }
results=$2
most_idle_runs=${IDLE_RUNS:-10}
[[ $most_idle_runs =~ ^[1-9][0-9]*$ ]] || { echo "error: IDLE_RUNS must be 1 or more" >&2 && exit 2; }
tally=$results.idle-runs-of-$SLURM_JOB_ID

# It changes when a run finishes a request or saves more of an unfinished one.
saved_work() { { cat "$results.partial" "$results.samples" 2>/dev/null || true; } | cksum; }

finish() {
  rm -f "$tally"
  exit "$1"
}

before=$(saved_work)
if ((status == 0)); then
  # --mpi=pmix       joins the tasks into one job
  # --cpus-per-task  is not inherited by srun in some versions of SLURM
  # --wait           kills what is left this many seconds after the first rank has ended, such as a frozen rank
  srun --mpi=pmix --cpus-per-task="$SLURM_CPUS_PER_TASK" --wait="${SLURM_WAIT:-60}" \
    "${INFER_DIST:-build/infer_dist}" -i "$1" -o "$results" "${@:3}" &
  launcher=$!
  # bash handles a signal only while its command runs in the background, and each signal ends a `wait` early.
  trap 'kill -USR1 "$launcher" 2>/dev/null || true' USR1
  while kill -0 "$launcher" 2>/dev/null; do wait "$launcher" || true; done
  wait "$launcher" || status=$?
fi

# 2 is a wrong flag, model or input, which no further run would mend.
if ((status == 2)); then finish 2; fi
# srun can return 0 for ranks that SLURM has killed, so the job's record decides.
if ((status == 0 || status == 3)) && grep -qs '"state": "complete"' "$results.meta.json"; then finish "$status"; fi
# A job that is being cancelled must not come back, and SLURM itself requeues one that it preempts.
state=$(squeue --noheader --format=%T --jobs="$SLURM_JOB_ID") || state=RUNNING
[[ $state == RUNNING ]] || exit "$status"

idle_runs=0
if [[ $(saved_work) == "$before" ]]; then idle_runs=$(($(cat "$tally" 2>/dev/null || echo 0) + 1)); fi
if ((idle_runs >= most_idle_runs)); then
  echo "error: giving up, since $idle_runs runs in a row made no progress" >&2
  finish 1
fi
echo "$idle_runs" >"$tally"
echo "run $((${SLURM_RESTART_COUNT:-0} + 1)) ended with code $status; requeueing" >&2
scontrol requeue "$SLURM_JOB_ID"
