#!/usr/bin/env bash
# Runs the same benchmark on 1, 2, 4, ... and all of the job's GPUs. It writes a JSON line for each count to RESULTS,
# and a table to the log. A count that the model does not fit is left out.
# usage: sbatch [SBATCH OPTION...] slurm/scaling.sbatch RESULTS --model M [FLAG OF bench...]
# INFER_DIST is the program; by default build/infer_dist, from where you submit. With --load-format dummy, the model's
# config.json is enough.

#SBATCH --job-name=infer_dist-scaling
# The most to try. One rank for each GPU, so change the last two together.
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-gpu=16G
# Other people's jobs on these nodes would disturb the times.
#SBATCH --exclusive
#SBATCH --time=1:00:00

set -euo pipefail
(($# > 1)) || { echo "error: give RESULTS --model M [FLAG...]" >&2 && exit 2; }
results=$1
[[ ! -e $results ]] || { echo "error: $results exists" >&2 && exit 2; }

# Within a node the ranks double, and then the nodes do.
per_node=$SLURM_NTASKS_PER_NODE
counts=()
for ((ranks = 1; ranks < per_node; ranks *= 2)); do counts+=("$ranks"); done
for ((nodes = 1; nodes < SLURM_JOB_NUM_NODES; nodes *= 2)); do counts+=($((nodes * per_node))); done
counts+=($((SLURM_JOB_NUM_NODES * per_node)))

# Runs before each rank. Without -np, mpirun in srun's place would start all ranks under the name of every count.
# shellcheck disable=SC2016
count_check='[ "${OMPI_COMM_WORLD_SIZE:-$0}" = "$0" ] || { echo "error: mpirun needs -np $0 here" >&2 && exit 1; }
  exec "$@"'

status=0 table=""
for ranks in "${counts[@]}"; do
  nodes=$(((ranks + per_node - 1) / per_node))
  # --mpi=pmix       joins the tasks into one job
  # --cpus-per-task  is not inherited by srun in some versions of SLURM
  # --wait           kills what is left this many seconds after the first rank has ended, such as a frozen rank
  # With mpirun, replace srun and all its options by: mpirun -np "$ranks"
  # Your flags come last, so they replace the lengths given here.
  if output=$(srun --mpi=pmix --cpus-per-task="$SLURM_CPUS_PER_TASK" --wait="${SLURM_WAIT:-60}" \
    --nodes="$nodes" --ntasks="$ranks" --ntasks-per-node=$((ranks / nodes)) \
    sh -c "$count_check" "$ranks" "${INFER_DIST:-build/infer_dist}" \
    bench --input-len 1000 --output-len 1000 --num-prompts 256 "${@:2}"); then
    line=$(grep '^{' <<<"$output") # NCCL may log there too
    echo "{\"ranks\": $ranks, \"nodes\": $nodes, ${line#\{}" >>"$results"
    table+="$ranks $nodes $(sed -E 's/.*"output_tokens_per_second": ([0-9.]+).*/\1/' <<<"$line")"$'\n'
  else
    # 2 is a refusal, as of a model that does not fit.
    (($? == 2)) || status=1
    echo "no result for $ranks ranks" >&2
  fi
done
[[ -n $table ]] || exit $((status == 0 ? 2 : status))

# Efficiency is the rate of a rank, against that in the first row.
printf %s "$table" | awk '
  NR == 1 { base = $3 / $1; print "ranks  nodes    tokens/s  efficiency" }
  { printf "%5d  %5d  %10.1f  %9.0f%%\n", $1, $2, $3, 100 * $3 / $1 / base }'
exit "$status"
