find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

add_custom_target(python_modules)

# Defines the native module `name` of a package in this folder. The build folder's python/site gets the module and
# links to the package's files, so that it can be imported without pip.
function(infer_dist_python_module package name library)
  nanobind_add_module(${name} NB_SUPPRESS_WARNINGS ${ARGN})
  target_link_libraries(${name} PRIVATE ${library})
  # --exclude-libs hides our static CUDA runtime, which must not be confused with PyTorch's.
  target_link_options(${name} PRIVATE LINKER:--exclude-libs,ALL)
  # The RPATH lets the installed module find libraries outside the system's folders, as under conda.
  set(site ${CMAKE_CURRENT_BINARY_DIR}/site)
  set_target_properties(${name} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON LIBRARY_OUTPUT_DIRECTORY ${site}/${package})
  install(TARGETS ${name} LIBRARY DESTINATION ${package} COMPONENT python)
  add_dependencies(python_modules ${name})

  file(MAKE_DIRECTORY ${site}/${package})
  file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${package}/*.py)
  foreach(file ${files})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${site}/${file} SYMBOLIC)
  endforeach()
endfunction()

infer_dist_python_module(infer_dist_attention _native infer_dist_kernels arguments.cpp batch.cpp module.cpp)
target_compile_options(nanobind-static PRIVATE -w)

if(INFER_DIST_RUNTIME)
  file(GLOB sources CONFIGURE_DEPENDS runtime/*.cpp)
  infer_dist_python_module(infer_dist _runtime infer_dist_runtime ${sources})
  infer_dist_compile_in_batches(_runtime 0)
  # The ranks of a job compare their build ids.
  target_link_options(_runtime PRIVATE LINKER:--build-id)
endif()
