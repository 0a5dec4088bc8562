#include "runtime/build_id.h"

#include <link.h>

#include <span>

#include "frontend/protocol/hash.h"

namespace infer_dist::runtime {

// The linker stores its --build-id hash in one of the program's ELF notes, so hashing all notes covers it.
std::string build_id() {
  const auto append_notes = [](dl_phdr_info* program, size_t /*size*/, void* notes) {
    for (const ElfW(Phdr) & segment : std::span(program->dlpi_phdr, program->dlpi_phnum)) {
      if (segment.p_type != PT_NOTE) continue;
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers
      const auto* bytes = reinterpret_cast<const char*>(program->dlpi_addr + segment.p_vaddr);
      static_cast<std::string*>(notes)->append(bytes, segment.p_memsz);
    }
    return 1;  // stops after the program itself: shared libraries may differ between nodes
  };
  std::string notes;
  dl_iterate_phdr(append_notes, &notes);
  return frontend::hash_text(frontend::stable_hash(notes, 0));
}

}  // namespace infer_dist::runtime
