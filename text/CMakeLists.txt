pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)

# utf8proc is linked statically where possible, because compute nodes seldom have it.
pkg_check_modules(UTF8PROC QUIET libutf8proc)
find_path(UTF8PROC_HEADER_DIR utf8proc.h HINTS ${UTF8PROC_INCLUDE_DIRS} REQUIRED)
find_library(UTF8PROC_LIBRARY NAMES libutf8proc.a utf8proc NAMES_PER_DIR HINTS ${UTF8PROC_LIBRARY_DIRS} REQUIRED)

infer_dist_find_sources(sources)
infer_dist_library(text ${sources})
target_include_directories(infer_dist_text SYSTEM PRIVATE ${UTF8PROC_HEADER_DIR})
target_link_libraries(infer_dist_text
  PUBLIC infer_dist_core
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::PCRE2 ${UTF8PROC_LIBRARY})
