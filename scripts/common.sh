# shellcheck shell=bash
# What demo, test, lint and sanitize share: installing what is missing, and building. Sourcing this moves to the
# repository's root and sets $build to the build folder.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
build=$(realpath -m "${INFER_DIST_BUILD:-$root/build}")
cd "$root" || exit 1

# Debian packages. PACKAGE:PROGRAM is not needed where that program is on the PATH.
build_packages=(
  "g++:${CXX:-c++}" cmake:cmake ninja-build:ninja pkg-config:pkg-config ccache:ccache openmpi-bin:mpirun
  libopenmpi-dev libhdf5-dev libcli11-dev libfmt-dev nlohmann-json3-dev libpcre2-dev libutf8proc-dev
  libarchive-dev libcurl4-openssl-dev libmicrohttpd-dev libssl-dev libxxhash-dev zlib1g-dev ca-certificates
)
test_packages=(libgtest-dev libgmock-dev hdf5-tools:h5dump python3-venv zstd:zstd jq:jq)

# shellcheck disable=SC2034
clang_packages=(clang-19:clang++-19 libclang-rt-19-dev llvm-19:llvm-symbolizer-19)
clang_options=(-DCMAKE_C_COMPILER=clang-19 -DCMAKE_CXX_COMPILER=clang++-19)

# The build that clang-tidy reads and the sanitizers run. Compiling each folder as one file saves most of the
# time, which goes on headers. Clang instruments the code in 60% of GCC's time.
# shellcheck disable=SC2034
unity_options=(
  "${clang_options[@]}"
  -DINFER_DIST_CUDA=OFF -DINFER_DIST_SANITIZE=ON -DCMAKE_BUILD_TYPE=None
  -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0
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

# Installs those of the given packages that are missing. Nothing else asks for root.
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
  # One unreachable source fails the update, though the packages may well come from another.
  "${as_root[@]}" apt-get update -qq || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -q --no-install-recommends "${missing[@]}" || fail "apt could not install ${missing[*]}."
}

# The same for packages of daemons, which Debian would start now and at every boot. Only for root.
install_without_services() (
  local missing policy=/usr/sbin/policy-rc.d
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || fail "installing ${missing[*]} for the tests needs root."
  if [[ ! -e $policy ]]; then
    trap 'rm -f "$policy"' EXIT
    printf '#!/bin/sh\nexit 101\n' >"$policy" # which forbids every start
    chmod +x "$policy"
  fi
  install_packages "${missing[@]}"
  local package
  for package in "${missing[@]}"; do
    if have systemctl; then systemctl --quiet disable "$package.service" 2>/dev/null || true; fi
  done
)

# One compiler for each core, and for each 2 GiB of memory that is free to use.
job_count() {
  if [[ -n ${CMAKE_BUILD_PARALLEL_LEVEL:-} ]]; then
    echo "$CMAKE_BUILD_PARALLEL_LEVEL"
    return
  fi
  local bytes cores group limit
  cores=$(env -u OMP_NUM_THREADS nproc)
  bytes=$(($(awk '/^MemAvailable:/ { print $2 }' /proc/meminfo) * 1024))
  # Containers and login nodes set a lower limit, on this control group or one above it.
  group=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)
  while [[ $group == /sys/fs/cgroup* ]]; do
    limit=$(cat "$group/memory.max" 2>/dev/null || true)
    if [[ $limit =~ ^[0-9]+$ ]] && ((limit < bytes)); then bytes=$limit; fi
    group=${group%/*}
  done
  local jobs=$((bytes >> 31))
  echo $((jobs < 1 ? 1 : jobs < cores ? jobs : cores))
}

gpu_count() {
  local count visible
  count=$(nvidia-smi --list-gpus 2>/dev/null | grep -c '^GPU ' || true)
  if [[ -v CUDA_VISIBLE_DEVICES ]]; then
    # CUDA reads the list up to its first invalid entry, for which people write -1.
    IFS=, read -ra visible <<<"$(sed -E 's/(^|,)-.*//' <<<"$CUDA_VISIBLE_DEVICES")"
    if ((${#visible[@]} < count)); then count=${#visible[@]}; fi
  fi
  echo "$count"
}

has_cuda_backend() { grep -q '"file": ".*\.cu"' "$build/compile_commands.json"; }

# try_configure FOLDER [CMAKE OPTION...]: leaves CMake's output in FOLDER/configure.log.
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
  # The cache of a failed first attempt would go on remembering what was absent.
  if ((${#first_time[@]} > 0)); then rm -rf "$folder/CMakeCache.txt" "$folder/CMakeFiles"; fi
  return 1
}

# is_ready program|tests FOLDER [CMAKE OPTION...]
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
# CMake is the judge of what is missing, so libraries from modules or conda never lead to apt.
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
  if (($(gpu_count) > 0)) && ! has_cuda_backend; then
    local reason
    reason=$(sed -n 's/.*Building for the CPU only: //p' "$build/configure.log")
    say "This machine has a GPU, but the build is for the CPU only: ${reason:-INFER_DIST_CUDA is off}." \
      "docs/building.md says where to get the CUDA Toolkit and NCCL."
  fi
  say "Building"
  cmake --build "$build" --parallel "$(job_count)" --target "${targets[@]}"
}

# The two variables are Open MPI 4's and 5's.
allow_more_ranks_than_cores() {
  export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
}

run_unit_tests() {
  local jobs=1  # side by side, tests would compete for a GPU's memory
  if (($(gpu_count) == 0)); then jobs=$(job_count); fi
  say "Running the unit tests"
  ctest --test-dir "$build" --parallel "$jobs" --progress --output-on-failure --no-tests=error
}

# Installs a requirements file into .venv.
install_python_packages() {
  if ! .venv/bin/python -m pip --version &>/dev/null; then
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
    python3 -m venv --clear .venv || fail "python3 could not make a virtual environment."
  fi
  .venv/bin/python -m pip install --quiet --disable-pip-version-check --requirement "$1" ||
    fail "pip could not install $1, which needs Python 3.11 or later and a package index."
}
