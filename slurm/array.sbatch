#!/usr/bin/env bash
# Cuts a file of requests into parts, and runs each as a small job of its own, which a busy queue starts sooner than
# a large one. The last to finish joins the results. If any is cut short, submit the whole array again.
# usage: sbatch [--array=0-N] [SBATCH OPTION...] slurm/array.sbatch REQUESTS RESULTS --model M [FLAG...]
# INFER_DIST is the program; by default build/infer_dist, from where you submit.

#SBATCH --job-name=infer_dist
# One task for each part, from 0. With 0-63%8, at most eight run at once.
#SBATCH --array=0-7
#SBATCH --nodes=1
# For each part. One rank for each GPU, so change these two together.
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=1
# For loading weights, reading requests and writing results.
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-gpu=16G
#SBATCH --time=4:00:00
# Two minutes before the limit, the ranks are told to save their work and exit with code 75.
#SBATCH --signal=USR1@120
# A part that is preempted goes on later, with the same log.
#SBATCH --requeue
#SBATCH --open-mode=append

set -euo pipefail
refuse() { echo "error: $*" >&2 && exit 2; }

(($# > 2)) || refuse "give REQUESTS RESULTS --model M [FLAG...]"
requests=$1 results=$2
part=$SLURM_ARRAY_TASK_ID parts=$SLURM_ARRAY_TASK_COUNT
folder=$results.$parts-parts
((SLURM_ARRAY_TASK_MAX == parts - 1)) || refuse "--array must be 0-N; parts that are finished end at once"
[[ -f $requests && -r $requests ]] || refuse "cannot read the file $requests"
# The program also reads gzip, UTF-16 and a JSON array, but they cannot be cut at line ends.
beginning=$(head -c 64 <"$requests" | LC_ALL=C tr -d ' \t\r\n\357\273\277' | od -An -v -w64 -tx1)
[[ ! $beginning =~ ^\ (1f|5b|fe|ff|00|..\ 00) ]] || refuse "$requests must be plain JSON lines in UTF-8 to be cut into parts"
[[ ! -e $results || -d $folder ]] || refuse "$results exists, and is not from an array of $parts"
for flag; do
  # A part that is done would be joined with the old results of the others.
  [[ $flag != --overwrite ]] || refuse "to start afresh, remove $results and $folder"
done
mkdir -p "$folder"

# Earlier lines stay as blank ones, so that line numbers, and the ids and seeds that come from them, are those of
# the whole file.
lines=$(awk 'END { print NR }' <"$requests")
awk -v first=$((lines * part / parts)) -v last=$((lines * (part + 1) / parts)) \
  'NR > last { exit } { print (NR > first ? $0 : "") }' <"$requests" >"$folder/requests-$part.jsonl"

status=0
# --mpi=pmix       joins the tasks into one job
# --cpus-per-task  is not inherited by srun in some versions of SLURM
# --wait           kills what is left this many seconds after the first rank has ended, such as a frozen rank
srun --mpi=pmix --cpus-per-task="$SLURM_CPUS_PER_TASK" --wait="${SLURM_WAIT:-60}" \
  "${INFER_DIST:-build/infer_dist}" -i "$folder/requests-$part.jsonl" -o "$folder/results-$part.jsonl" "${@:3}" ||
  status=$?
((status == 0 || status == 3)) || exit "$status"
rm "$folder/requests-$part.jsonl"

# A part's results appear only when they are whole.
finished=()
for ((other = 0; other < parts; other++)); do
  finished+=("$folder/results-$other.jsonl")
  [[ -e ${finished[-1]} ]] || exit "$status"
done
cat "${finished[@]}" >"$folder/joined-by-$part"
sync "$folder/joined-by-$part"
mv "$folder/joined-by-$part" "$results"
echo "joined $parts parts into $results" >&2
exit "$status"
