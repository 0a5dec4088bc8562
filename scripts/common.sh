# shellcheck shell=bash disable=SC2034
# Functions that the scripts share: installing what is missing, building, and timing. Sourcing this file changes
# to the repository's root, and sets $build to the build folder.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
build=$(realpath -m "${INFER_DIST_BUILD:-$root/build}")
cd "$root" || exit 1

# Debian packages. An entry PACKAGE:PROGRAM counts as installed if that program is on the PATH.
build_packages=(
  "g++:${CXX:-c++}" cmake:cmake ninja-build:ninja pkg-config:pkg-config ccache:ccache openmpi-bin:mpirun
  libopenmpi-dev libhdf5-dev libcli11-dev libfmt-dev nlohmann-json3-dev libpcre2-dev libutf8proc-dev
  libarchive-dev libcurl4-openssl-dev libmicrohttpd-dev libssl-dev libxxhash-dev zlib1g-dev ca-certificates
  libonnx-dev libprotobuf-dev protobuf-compiler:protoc
)
test_packages=(libgtest-dev libgmock-dev hdf5-tools:h5dump python3-venv zstd:zstd jq:jq)
packaging_packages=(dpkg-dev:dpkg-shlibdeps file:file)
slurm_packages=(slurmctld:slurmctld slurmd:slurmd slurm-client:sbatch munge:munged iproute2:ip)
clang_packages=(clang-19:clang++-19 libclang-rt-19-dev lld-19:ld.lld-19 llvm-19:llvm-symbolizer-19)
lint_packages=(clang-format-19:clang-format-19 shellcheck:shellcheck git:git jq:jq)

clang_options=(-DCMAKE_C_COMPILER=clang-19 -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld)
# Compiles each library or program as one file. Most of a file's compile time goes on headers and template
# instances that its neighbours need too, so a build from nothing is much faster. Rebuilds are slower.
unity_options=(-DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0)
# The build that runs under the sanitizers, and whose compile commands clang-tidy reads. Clang compiles
# instrumented code in 60% of GCC's time.
sanitized_options=(
  "${clang_options[@]}" "${unity_options[@]}"
  -DINFER_DIST_CUDA=OFF -DINFER_DIST_SANITIZE=ON -DCMAKE_BUILD_TYPE=None
)

if ((EUID == 0)); then
  export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
fi

say() { printf '\n==> %s\n' "$*" >&2; }

fail() {
  printf '\nerror: %s\n' "$*" >&2
  exit 1
}

have() { command -v "$1" >/dev/null; }

# timed PHASE COMMAND...
# Runs the command in a subshell and reports its time: to the file that INFER_DIST_TIMES names, else to stderr.
timed() (
  TIMEFORMAT="$1: %0R s (CPU: %0U s user, %0S s system)"
  shift
  exec 3>&2
  if [[ -n ${INFER_DIST_TIMES:-} ]]; then exec 2>>"$INFER_DIST_TIMES"; fi
  time ("$@" 2>&3 3>&-)
)

# Prints those of the given packages that are missing.
missing_packages() {
  local entry
  for entry; do
    if [[ $entry == *:* ]]; then
      have "${entry#*:}" || echo "${entry%%:*}"
    elif [[ $(dpkg-query --show --showformat '${db:Status-Status}\n' "$entry" 2>&1) != installed* ]]; then
      echo "$entry"
    fi
  done
}

# Installs those of the given packages that are missing. This is the only place that calls sudo.
install_packages() {
  local missing as_root=()
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]} > 0)) || return 0
  local advice="docs/building.md shows how to build without root, from cluster modules or conda-forge."
  have apt-get || fail "something is missing, and there is no apt to install it with." \
    "On Debian these packages would provide it: ${missing[*]}. $advice"
  say "These packages are missing: ${missing[*]}"
  if ((EUID != 0)); then
    as_root=(sudo)
    { have sudo && sudo true; } || fail "installing them needs root. $advice"
  fi
  # One unreachable apt source fails the whole update, though the packages may come from another source.
  "${as_root[@]}" apt-get update -qq || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -q --no-install-recommends "${missing[@]}" || fail "apt could not install ${missing[*]}."
}

# Installs packages of daemons, but keeps Debian from starting them, now or at boot. It must run as root.
install_without_services() (
  local missing policy=/usr/sbin/policy-rc.d
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || fail "installing ${missing[*]} for the tests needs root."
  if [[ ! -e $policy ]]; then
    trap 'rm -f "$policy"' EXIT
    printf '#!/bin/sh\nexit 101\n' >"$policy" # code 101 tells dpkg's scripts not to start a service
    chmod +x "$policy"
  fi
  install_packages "${missing[@]}"
  local package
  for package in "${missing[@]}"; do
    if have systemctl; then systemctl --quiet disable "$package.service" 2>/dev/null || true; fi
  done
)

# Installs clang-tidy and sets $clang_tidy to its name. Version 22 is preferred because it skips system headers,
# and so takes a quarter of 19's time.
install_clang_tidy() {
  clang_tidy=clang-tidy-19
  if have clang-tidy-22 || apt-cache show clang-tidy-22 &>/dev/null; then clang_tidy=clang-tidy-22; fi
  install_packages "$clang_tidy:$clang_tidy"
}

# Prints how many jobs to run at once: one per core, but no more than one per 2 GiB of available memory.
job_count() {
  if [[ -n ${CMAKE_BUILD_PARALLEL_LEVEL:-} ]]; then
    echo "$CMAKE_BUILD_PARALLEL_LEVEL"
    return
  fi
  local bytes cores group limit
  cores=$(env -u OMP_NUM_THREADS nproc)
  bytes=$(($(awk '/^MemAvailable:/ { print $2 }' /proc/meminfo) * 1024))
  # Containers and login nodes may set a lower memory limit, on our cgroup or on one of its parents.
  group=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)
  while [[ $group == /sys/fs/cgroup* ]]; do
    limit=$(cat "$group/memory.max" 2>/dev/null || true)
    if [[ $limit =~ ^[0-9]+$ ]] && ((limit < bytes)); then bytes=$limit; fi
    group=${group%/*}
  done
  local jobs=$((bytes >> 31))
  echo $((jobs < 1 ? 1 : jobs < cores ? jobs : cores))
}

# Prints how many GPUs CUDA would see.
gpu_count() {
  local count visible
  count=$(nvidia-smi --list-gpus 2>/dev/null | grep -c '^GPU ' || true)
  if [[ -v CUDA_VISIBLE_DEVICES ]]; then
    # CUDA ignores the list from its first invalid entry on, so people write -1 to hide GPUs.
    IFS=, read -ra visible <<<"$(sed -E 's/(^|,)-.*//' <<<"$CUDA_VISIBLE_DEVICES")"
    if ((${#visible[@]} < count)); then count=${#visible[@]}; fi
  fi
  echo "$count"
}

has_cuda_backend() { grep -q '"file": ".*\.cu"' "$build/compile_commands.json"; }

# try_configure FOLDER [CMAKE OPTION...]
# Runs CMake, and leaves its output in FOLDER/configure.log.
try_configure() {
  local folder=$1 first_time=()
  shift
  mkdir -p "$folder" || exit 1
  have cmake || { echo "cmake was not found" >"$folder/configure.log" && return 1; }
  if [[ ! -f $folder/CMakeCache.txt ]]; then
    first_time=(-G "Unix Makefiles")
    if have ninja; then first_time=(-G Ninja); fi
  fi
  cmake -S "$root" -B "$folder" "${first_time[@]}" "$@" >"$folder/configure.log" 2>&1 && return
  # Drop the cache of a failed first attempt, or CMake would not look again for what was missing.
  if ((${#first_time[@]} > 0)); then rm -rf "$folder/CMakeCache.txt" "$folder/CMakeFiles"; fi
  return 1
}

# is_ready program|tests FOLDER [CMAKE OPTION...]
# Configures, and succeeds if all that the goal needs was found.
is_ready() {
  local goal=$1 folder=$2
  shift 2
  if [[ $goal == tests ]]; then
    try_configure "$folder" -DINFER_DIST_TESTS=ON "$@" || return
    if grep -q 'the tests are left out' "$folder/configure.log"; then return 1; fi
  else
    try_configure "$folder" "$@" || return
  fi
  have mpirun || { echo "mpirun was not found" >>"$folder/configure.log" && return 1; }
}

# configure program|tests FOLDER [CMAKE OPTION...]
# Calls apt only if CMake fails without it, so that libraries from cluster modules or conda are enough.
configure() {
  local goal=$1 folder=$2 packages=("${build_packages[@]}")
  if [[ $goal == tests ]]; then packages+=("${test_packages[@]}"); fi
  say "Configuring $folder"
  is_ready "$@" && return
  if [[ -n $(missing_packages "${packages[@]}") ]]; then
    if ! (install_packages "${packages[@]}"); then
      printf '\nThe first thing that the build missed:\n' >&2
      grep -m 1 -A 6 'CMake Error' "$folder/configure.log" >&2 || tail -n 4 "$folder/configure.log" >&2
      exit 1
    fi
    is_ready "$@" && return
  fi
  cat "$folder/configure.log" >&2
  fail "the build could not be configured; docs/building.md lists what it needs."
}

# build_project program|tests [CMAKE OPTION...]
build_project() {
  local goal=$1 targets=(all)
  shift
  if [[ $goal == tests ]]; then targets+=(tests); fi
  configure "$goal" "$build" "$@"
  # Debian has no package of Apache Arrow, but pyarrow's wheel has its C++ libraries and headers.
  if grep -q 'Building without Parquet' "$build/configure.log"; then
    say "Installing pyarrow into .venv, for Parquet files"
    if (install_python_packages scripts/requirements-tables.txt); then
      configure "$goal" "$build" "$@"
    else
      say "Going on without Parquet. CSV and JSON Lines will work."
    fi
  fi
  if (($(gpu_count) > 0)) && ! has_cuda_backend; then
    local reason
    reason=$(sed -n 's/.*Building for the CPU only: //p' "$build/configure.log")
    say "This machine has a GPU, but the build is for the CPU only: ${reason:-INFER_DIST_CUDA is off}." \
      "docs/building.md says where to get the CUDA Toolkit and NCCL."
  fi
  say "Building"
  build_targets "${targets[@]}"
}

build_targets() { cmake --build "$build" --parallel "$(job_count)" --target "$@"; }

# Open MPI 4 reads the first variable, and Open MPI 5 the second.
allow_more_ranks_than_cores() {
  export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
}

run_unit_tests() {
  local jobs=1 # on a GPU, parallel tests would compete for its memory
  if (($(gpu_count) == 0)); then jobs=$(($(job_count) + 1)); fi # one more, because some tests mostly wait
  say "Running the unit tests"
  ctest --test-dir "$build" --parallel "$jobs" --progress --output-on-failure --no-tests=error
}

# Creates .venv, unless a working one exists.
make_venv() {
  if .venv/bin/python -m pip --version &>/dev/null; then return; fi
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
  python3 -m venv --clear .venv || fail "python3 could not make a virtual environment."
}

# Installs the given requirements files into .venv.
install_python_packages() {
  make_venv
  .venv/bin/python -m pip install --quiet --disable-pip-version-check --no-compile "${@/#/--requirement=}" ||
    fail "pip could not install $*, which needs Python 3.11 or later and a package index."
}

# install_torch PYTHON
# Installs PyTorch into $torch_folder, unless it is there or PYTHON has it. At 6 GB it stays out of .venv, so
# that it goes when the build folder is deleted.
torch_folder=$build/python/torch
install_torch() {
  if PYTHONPATH=$torch_folder${PYTHONPATH:+:$PYTHONPATH} "$1" -c 'import torch' 2>/dev/null; then return; fi
  say "Installing PyTorch into $torch_folder"
  install_python_packages scripts/requirements-test.txt
  # uv unpacks wheels as they arrive, in half of pip's time.
  .venv/bin/uv pip install --quiet --no-cache --python "$1" --target "$torch_folder" \
    --requirement scripts/requirements-torch.txt || fail "uv could not install PyTorch."
}
