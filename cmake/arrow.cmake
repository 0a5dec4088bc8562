# Finds Apache Arrow, and defines libinfer_dist_arrow.so, which reads and writes Parquet and Arrow files. The
# program loads it with dlopen on first use, from its own folder in the build, and from lib/infer_dist when installed.

if(NOT INFER_DIST_ARROW)
  return()
endif()
set(least_arrow_version 19)

# Sets `pyarrow` to the folder of a wheel that is new enough. The C++ libraries in it do not need Python.
function(infer_dist_find_pyarrow)
  set(folders ${PYARROW_DIR})
  if(NOT PYARROW_DIR)
    foreach(python ${PROJECT_SOURCE_DIR}/.venv/bin/python python3)
      execute_process(COMMAND ${python} -c "import importlib.util as u; print(u.find_spec('pyarrow').submodule_search_locations[0])"
        OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
      list(APPEND folders ${folder})
    endforeach()
  endif()
  foreach(folder ${folders})
    file(GLOB parquet ${folder}/libparquet.so.*)
    if(parquet MATCHES "\\.so\\.([0-9]+)[0-9][0-9]$" AND CMAKE_MATCH_1 GREATER_EQUAL least_arrow_version)
      set(pyarrow ${folder} PARENT_SCOPE)
      return()
    endif()
  endforeach()
endfunction()

if(NOT PYARROW_DIR)
  find_package(Parquet CONFIG QUIET)
endif()
if(TARGET Parquet::parquet_shared AND Parquet_VERSION VERSION_GREATER_EQUAL least_arrow_version)
  set(arrow_libraries Parquet::parquet_shared)
else()
  infer_dist_find_pyarrow()
  if(NOT pyarrow)
    set(arrow_absence "no Apache Arrow ${least_arrow_version} or later was found (pip install pyarrow)")
    if(NOT INFER_DIST_ARROW STREQUAL AUTO)
      message(FATAL_ERROR "INFER_DIST_ARROW is on, but ${arrow_absence}")
    endif()
    message(STATUS "Building without Parquet: ${arrow_absence}")
    return()
  endif()
  file(GLOB arrow_libraries ${pyarrow}/libparquet.so.* ${pyarrow}/libarrow.so.*)
endif()

file(GLOB arrow_sources CONFIGURE_DEPENDS frontend/table/arrow/*.cpp)
# Other libraries have these two as well. They stay out of the unity file, which scripts/lint joins with theirs.
set(borrowed_sources frontend/protocol/json_text.cpp text/utf8.cpp)
set_source_files_properties(${borrowed_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_library(infer_dist_arrow MODULE ${arrow_sources} ${borrowed_sources})
target_include_directories(infer_dist_arrow PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(infer_dist_arrow PRIVATE fmt::fmt ${arrow_libraries})
target_link_options(infer_dist_arrow PRIVATE $<$<NOT:$<BOOL:${INFER_DIST_SANITIZE}>>:LINKER:--no-undefined>)
# Arrow's headers take most of the compile time, so they are read once.
set_target_properties(infer_dist_arrow PROPERTIES
  UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 CXX_VISIBILITY_PRESET hidden INSTALL_RPATH $ORIGIN)
install(TARGETS infer_dist_arrow DESTINATION lib/infer_dist)

if(pyarrow)
  target_include_directories(infer_dist_arrow SYSTEM PRIVATE ${pyarrow}/include)
  # A wheel lives in a Python environment that may be gone tomorrow, so its two libraries are installed too.
  install(FILES ${arrow_libraries} DESTINATION lib/infer_dist)
  file(GLOB_RECURSE arrow_notices ${pyarrow}-*.dist-info/LICENSE.txt ${pyarrow}-*.dist-info/NOTICE.txt)
  install(FILES ${arrow_notices} DESTINATION ${CMAKE_INSTALL_DOCDIR}/arrow)
else()
  set_target_properties(infer_dist_arrow PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()
