find_package(LibArchive 3.4 REQUIRED)
pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd>=0.9.71)

infer_dist_find_sources(sources)
list(FILTER sources EXCLUDE REGEX ^table/arrow/)  # see cmake/arrow.cmake
infer_dist_library(frontend ${sources})
target_link_libraries(infer_dist_frontend
  PUBLIC infer_dist_core infer_dist_text nlohmann_json::nlohmann_json
  PRIVATE LibArchive::LibArchive PkgConfig::MICROHTTPD PkgConfig::XXHASH ZLIB::ZLIB ${CMAKE_DL_LIBS})
