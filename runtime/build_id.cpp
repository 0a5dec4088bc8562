#include "runtime/build_id.h"

#include <link.h>

#include <algorithm>
#include <cstdint>
#include <span>

#include "frontend/protocol/hash.h"

namespace infer_dist::runtime {

// The linker stores its --build-id hash in one of the ELF notes, so hashing all notes covers it. They are
// those of the file that holds this code: the program, the shared library or the Python module. Other
// libraries may differ between nodes.
std::string build_id() {
  const auto append_notes = [](dl_phdr_info* program, size_t /*size*/, void* notes) {
    const std::span segments(program->dlpi_phdr, program->dlpi_phnum);
    const uintptr_t own = reinterpret_cast<uintptr_t>(&build_id) - program->dlpi_addr;
    const auto holds_this_code = [&](const ElfW(Phdr) & segment) {
      return segment.p_type == PT_LOAD && own - segment.p_vaddr < segment.p_memsz;
    };
    if (std::ranges::none_of(segments, holds_this_code)) return 0;
    for (const ElfW(Phdr) & segment : segments) {
      if (segment.p_type != PT_NOTE) continue;
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers
      const auto* bytes = reinterpret_cast<const char*>(program->dlpi_addr + segment.p_vaddr);
      static_cast<std::string*>(notes)->append(bytes, segment.p_memsz);
    }
    return 1;  // stops the search
  };
  std::string notes;
  dl_iterate_phdr(append_notes, &notes);
  return frontend::hash_text(frontend::stable_hash(notes, 0));
}

}  // namespace infer_dist::runtime
