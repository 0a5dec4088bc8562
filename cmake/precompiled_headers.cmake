# Precompiled headers, for unity builds (CMAKE_UNITY_BUILD) only. Those compile everything from nothing, and the
# same outside headers would take a third of each file's time.

# Defines the target `name`, which precompiles the usual outside headers and the given HEADERS. Only code that is
# compiled with the same OPTIONS can use it.
function(infer_dist_precompile_headers name)
  if(NOT CMAKE_UNITY_BUILD)
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "HEADERS;OPTIONS;LIBRARIES")
  set(source ${PROJECT_BINARY_DIR}/generated/empty.cpp)
  file(CONFIGURE OUTPUT ${source} CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${source})
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF)
  target_compile_options(${name} PRIVATE ${arg_OPTIONS})
  target_link_libraries(${name} PRIVATE fmt::fmt nlohmann_json::nlohmann_json ${arg_LIBRARIES})
  target_precompile_headers(${name} PRIVATE
    <algorithm> <chrono> <deque> <filesystem> <functional> <future> <map> <random> <set> <span> <thread>
    <fmt/format.h> <nlohmann/json.hpp> ${arg_HEADERS})
endfunction()

function(infer_dist_use_precompiled_headers target name)
  if(TARGET ${name})
    target_precompile_headers(${target} REUSE_FROM ${name})
  endif()
endfunction()
