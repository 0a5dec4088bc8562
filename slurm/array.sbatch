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
# B: sends the signal to this script, which passes it on. Ranks that mpirun starts would miss one sent to job steps.
#SBATCH --signal=B:USR1@120
# A part that is preempted goes on later, with the same log.
#SBATCH --requeue
#SBATCH --open-mode=append

set -euo pipefail
status=0
trap 'status=75' USR1 # the time is up before the ranks have started
refuse() { echo "error: $*" >&2 && exit 2; }

(($# > 2)) || refuse "give REQUESTS RESULTS --model M [FLAG...]"
requests=$1 results=$2
part=$SLURM_ARRAY_TASK_ID parts=$SLURM_ARRAY_TASK_COUNT
folder=$results.$parts-parts
((SLURM_ARRAY_TASK_MAX == parts - 1)) || refuse "--array must be 0-N; parts that are finished end at once"
[[ -f $requests && -r $requests ]] || refuse "cannot read the file $requests"
# The program also reads compressed files, UTF-16, a JSON array and indented objects. Line ends cannot cut those.
LC_ALL=C awk '{ sub(/^\357\273\277/, "") } /[^ \t\r]/ { whole = /^[ \t]*[{].*[}][ \t\r]*$/; exit } END { exit !whole }' \
  <"$requests" || refuse "$requests must be plain JSON lines in UTF-8 to be cut into parts"
[[ ! -e $results || -d $folder ]] || refuse "$results exists, and is not from an array of $parts"
# The program sees only the names of the parts, so the ending of the whole is checked and followed here.
other_formats='7z|arrow|avro|br|csv|db|feather|h5|hdf5|lz|lz4|lzma|npy|npz|ods|orc|parquet|pickle|pkl|pq|pt|rar'
other_formats+='|safetensors|sqlite|tar|tgz|tsv|xlsx?|xml|zip'
[[ ! ${results,,} =~ \.($other_formats)(\.(gz|zstd?|xz|bz2))?$ ]] || refuse "cannot write $results: results are JSON lines"
case ${results,,} in
  *.gz) compress=gzip ;;
  *.zst | *.zstd) compress=zstd ;;
  *.xz) compress=xz ;;
  *.bz2) compress=bzip2 ;;
  *) compress='cat' ;;
esac
command -v "$compress" >/dev/null || refuse "writing $results needs the program $compress"
for flag in "${@:3}"; do
  case $flag in
    # Submitting the array again would throw away the parts that are done.
    --overwrite) refuse "to start afresh, remove $results and $folder" ;;
    --limit*) refuse "--limit would apply to each part; try a few requests without an array" ;;
    -i* | -o* | --input* | --output*) refuse "an array has one input and one output, so leave out $flag" ;;
  esac
done
mkdir -p "$folder"

# A part that is done notes what it has answered. Parts are joined only if all have noted the same.
describe_job() { { cat "$requests" && printf '\0%s' "$@"; } | cksum; }
job=$(describe_job "${@:3}")
rm -f "$folder/done-$part"

# The first task fixes the count of lines that the cuts go by, in a link because only one task can make that.
# Lines that are added to the input later go to the last part, and the other parts stay complete.
[[ -L $folder/lines ]] || ln -s "$(awk 'END { print NR }' <"$requests")" "$folder/lines" 2>/dev/null || true
lines=$(readlink "$folder/lines") || refuse "cannot make the link $folder/lines"
# Earlier lines stay as blank ones, so that line numbers, and the ids and seeds that come from them, are those of
# the whole file. The copy is private, as the input may be.
(
  umask 077
  awk -v first=$((lines * part / parts)) -v last=$((lines * (part + 1) / parts)) -v is_last=$((part == parts - 1)) \
    'NR > last && !is_last { exit } { print (NR > first ? $0 : "") }' <"$requests" >"$folder/requests-$part.jsonl"
)

if ((status == 0)); then
  # --mpi=pmix       joins the tasks into one job
  # --cpus-per-task  is not inherited by srun in some versions of SLURM
  # --wait           kills what is left this many seconds after the first rank has ended, such as a frozen rank
  srun --mpi=pmix --cpus-per-task="$SLURM_CPUS_PER_TASK" --wait="${SLURM_WAIT:-60}" \
    "${INFER_DIST:-build/infer_dist}" -i "$folder/requests-$part.jsonl" -o "$folder/results-$part.jsonl" "${@:3}" &
  launcher=$!
  # bash handles a signal only while its command runs in the background, and each signal ends a `wait` early.
  trap 'kill -USR1 "$launcher" 2>/dev/null || true' USR1
  while kill -0 "$launcher" 2>/dev/null; do wait "$launcher" || true; done
  wait "$launcher" || status=$?
fi
((status == 0 || status == 3)) || exit "$status"
# srun can return 0 for ranks that SLURM has killed.
asked=$(LC_ALL=C awk '{ sub(/^\357\273\277/, "") } /[^ \t\r]/ { count++ } END { print count + 0 }' <"$folder/requests-$part.jsonl")
[[ -e $folder/results-$part.jsonl && $(wc -l <"$folder/results-$part.jsonl") == "$asked" ]] || exit 75
rm "$folder/requests-$part.jsonl"
[[ $(describe_job "${@:3}") == "$job" ]] || { echo "error: $requests changed while part $part ran" >&2 && exit 1; }
echo "$job" >"$folder/done-$part"

finished=()
for ((other = 0; other < parts; other++)); do
  [[ $(cat "$folder/done-$other" 2>/dev/null) == "$job" ]] || exit "$status"
  finished+=("$folder/results-$other.jsonl")
done

# A part cannot know that an earlier part has one of its ids. This fails such a request, as a single job does.
fail_repeated_ids() {
  LC_ALL=C requests=$requests awk '
    # A result has its line number as its id also when the request gave none, and such an id need not be unique.
    function gives_own_number(line) {
      while (lines_read < line && (getline request <ENVIRON["requests"]) > 0) lines_read++
      while (match(request, /"(custom_)?id"[ \t]*:[ \t]*"?[0-9]+/)) {
        given = substr(request, RSTART, RLENGTH)
        sub(/^[^0-9]*/, "", given)
        if (given == line "") return 1
        request = substr(request, RSTART + RLENGTH)
      }
      return 0
    }
    {
      # A result begins {"id":"batch_req_HASH","custom_id":ID,"line":LINE,
      match($0, /^[{]"id":"batch_req_[0-9a-f]+/)
      hash = substr($0, 18, RLENGTH - 17)
      id = substr($0, RLENGTH + length("\",\"custom_id\":") + 1)
      end = index(id, "\",\"line\":")
      line = int(substr(id, end + 9, 20))
      id = substr(id, 1, end)
      answer = index($0, ",\"response\":{\"status_code\":200,\"request_id\":\"req_" hash)
      if (!answer) answer = match($0, /,"response":null,"error":[{]"code":"[a-z_]+","message":"([^"\\]|\\.)*"[}][}]$/)
      unread = substr($0, answer, 48) ~ /"code":"invalid_json"/
      if (unread || (id == "\"" line "\"" && !gives_own_number(line)) || !seen[id]++) { print; next }
      gsub(/["\\]/, "\\\\&", id)
      printf "%s,\"response\":null,\"error\":{\"code\":\"duplicate_custom_id\",", substr($0, 1, answer - 1)
      printf "\"message\":\"line %d: an earlier line has the id %s\"}}\n", line, id
      repeats += substr($0, answer, 60) !~ /duplicate_custom_id/
    }
    END { if (repeats) print "requests that fail because an earlier part has their id: " repeats >"/dev/stderr" }'
}

joined=$folder/joined-by-$part
: >"$joined"
if [[ -e $results ]]; then chmod --reference="$results" "$joined"; fi
cat "${finished[@]}" | fail_repeated_ids | "$compress" >"$joined"
sync "$joined"
mv "$joined" "$results"
echo "joined $parts parts into $results" >&2
exit "$status"
