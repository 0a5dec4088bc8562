#include "runtime/placement/host_resources.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "core/base/range.h"
#include "dist/agreement.h"
#include "dist/world.h"

namespace infer_dist::runtime {
namespace {

// Returns "" if the file does not exist on this system.
std::string first_line(const std::filesystem::path& path) {
  std::string line;
  std::ifstream file(path);
  std::getline(file, line);
  return line;
}

std::vector<int> cpus_of(pid_t process) {
  cpu_set_t set;
  std::vector<int> cpus;
  if (sched_getaffinity(process, sizeof set, &set) != 0) return cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) cpus.push_back(cpu);
  }
  return cpus;
}

std::string cpu_list(const std::vector<int>& cpus) {
  std::string list;
  for (const int cpu : cpus) list += std::to_string(cpu) + ",";
  return list;
}

std::string process_name(pid_t process) { return first_line(fmt::format("/proc/{}/comm", process)); }

// If Open MPI bound this rank by its own default, returns the pid of its daemon, whose CPUs are all that the
// job has on this node. Returns 0 if the user chose the binding, or if something else started the rank.
pid_t default_binder() {
  const pid_t parent = getppid();
  const std::string name = process_name(parent);
  constexpr std::array daemons = {"mpirun", "mpiexec", "orterun", "orted", "prterun", "prted"};
  if (std::ranges::none_of(daemons, [&](const char* daemon) { return name.starts_with(daemon); })) return 0;
  // Open MPI 4 passes its binding flags on in the environment; 5 shows them only in its command line.
  for (const char* variable :
       {"OMPI_MCA_hwloc_base_binding_policy", "OMPI_MCA_hwloc_base_cpu_list", "OMPI_MCA_hwloc_base_cpu_set",
        "OMPI_MCA_rmaps_base_mapping_policy", "OMPI_MCA_orte_rankfile", "OMPI_MCA_rmaps_rank_file_path",
        "PRTE_MCA_hwloc_default_binding_policy", "PRTE_MCA_rmaps_default_mapping_policy"}) {
    // A policy of modifiers alone, such as ":oversubscribe", asks for no binding.
    const char* policy = std::getenv(variable);
    if (policy != nullptr && policy[0] != ':') return 0;
  }
  std::ifstream command(fmt::format("/proc/{}/cmdline", parent));
  for (std::string word; std::getline(command, word, '\0');) {
    word.erase(0, word.find_first_not_of('-'));
    for (const char* flag : {"bind-to", "map-by", "cpu-set", "cpu-list", "rankfile"}) {
      if (word.starts_with(flag)) return 0;
    }
  }
  return parent;
}

// Reads a limit from a cgroup's file. "max", -1 and a missing file all mean no limit.
double limit_in(const std::filesystem::path& file) {
  double value = 0;
  return std::istringstream(first_line(file)) >> value && value >= 0 ? value : INFINITY;
}

double memory_limit(const std::filesystem::path& group) {
  return std::min(limit_in(group / "memory.max"), limit_in(group / "memory.limit_in_bytes"));
}

// The cgroup's CPU limit, as a number of CPUs: its quota divided by its period. cgroup v2 has both in
// cpu.max, and v1 has a file for each.
double cpu_limit(const std::filesystem::path& group) {
  double time = 0;
  double period = 0;
  std::istringstream fields(first_line(group / "cpu.max") + first_line(group / "cpu.cfs_quota_us") + " " +
                            first_line(group / "cpu.cfs_period_us"));
  return fields >> time >> period && time > 0 ? time / period : INFINITY;
}

// The smallest limit that `read` finds in the process's cgroups and their ancestors. cgroup v1 has a folder
// for each set of controllers. In v2 that name is empty, so the same code finds its single hierarchy.
double cgroup_limit(double (*read)(const std::filesystem::path& group)) {
  double least = INFINITY;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    const std::filesystem::path root = "/sys/fs/cgroup/" + controllers;
    for (std::filesystem::path group = path;; group = group.parent_path()) {
      least = std::min(least, read(root / group.relative_path()));
      if (!group.has_relative_path()) break;
    }
  }
  return least;
}

int thread_count(int cpus, int node_size) {
  if (const char* given = std::getenv("OMP_NUM_THREADS")) {
    const int64_t threads = std::strtol(given, nullptr, 10);
    if (threads >= 1 && threads <= CPU_SETSIZE) return static_cast<int>(threads);
  }
  return static_cast<int>(std::max(1.0, std::min<double>(cpus, cgroup_limit(cpu_limit) / node_size)));
}

}  // namespace

std::vector<int> parse_cpu_list(std::string_view list) {
  std::vector<int> cpus;
  std::istringstream text{std::string(list)};
  for (int first = 0; text >> first; text.ignore()) {
    int last = first;
    if (text.peek() == '-') text.ignore() >> last;
    for (int cpu = first; cpu <= last && cpu < CPU_SETSIZE; ++cpu) cpus.push_back(cpu);
  }
  return cpus;
}

std::vector<int> share_of_cpus(const std::vector<CpuWish>& node, int node_rank) {
  std::vector<std::vector<int>> wanted;
  for (const CpuWish& wish : node) {
    std::vector<int>& cpus = wanted.emplace_back();
    std::ranges::set_intersection(wish.allowed, wish.near, std::back_inserter(cpus));
    if (cpus.empty()) cpus = wish.allowed;
  }
  const std::vector<int>& mine = wanted[node_rank];
  const int64_t rivals = std::ranges::count(wanted, mine);
  const int64_t turn = std::count(wanted.begin(), wanted.begin() + node_rank, mine);
  if (!mine.empty() && std::ssize(mine) < rivals) return {mine[turn % std::ssize(mine)]};
  const Range part = even_part(std::ssize(mine), rivals, turn);
  return {mine.begin() + part.begin, mine.begin() + part.end};
}

int claim_cpus(Communicator& world, const Placement& placement) {
  const pid_t binder = default_binder();
  const std::string near =
      binder != 0 && placement.gpu
          ? first_line("/sys/bus/pci/devices/" + placement.gpu->pci_address + "/local_cpulist")
          : "";
  const std::string prefix = dist::host_name() + "\n";
  const std::string own = prefix + cpu_list(cpus_of(binder)) + "\n" + near;
  std::vector<CpuWish> node;
  for (const std::string& text : dist::gather_texts(world, own)) {
    if (!text.starts_with(prefix)) continue;
    const size_t end = text.find('\n', prefix.size());
    node.push_back({parse_cpu_list(text.substr(prefix.size(), end - prefix.size())),
                    parse_cpu_list(text.substr(end + 1))});
  }

  const std::vector<int> share = share_of_cpus(node, placement.node_rank);
  if (binder != 0) {
    cpu_set_t set;
    CPU_ZERO(&set);
    for (const int cpu : share) CPU_SET(cpu, &set);
    if (sched_setaffinity(0, sizeof set, &set) != 0)
      return thread_count(static_cast<int>(cpus_of(0).size()), placement.node_size);
  }
  return thread_count(static_cast<int>(share.size()), placement.node_size);
}

int64_t available_host_bytes() {
  double available =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  std::ifstream report("/proc/meminfo");
  for (std::string word; report >> word;) {
    if (word == "MemAvailable:" && report >> available) available *= 1024;
  }
  return static_cast<int64_t>(std::min(available, cgroup_limit(memory_limit)));
}

}  // namespace infer_dist::runtime
