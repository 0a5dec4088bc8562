find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NB_SUPPRESS_WARNINGS arguments.cpp batch.cpp module.cpp)
target_compile_options(nanobind-static PRIVATE -w)
target_link_libraries(_native PRIVATE infer_dist_kernels)
# --exclude-libs hides our static CUDA runtime, which must not be confused with PyTorch's.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)
# The RPATH lets the installed module find fmt outside the system's folders, as under conda.
set_target_properties(_native PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS _native LIBRARY DESTINATION infer_dist_attention COMPONENT python)

add_custom_target(python_modules)
add_dependencies(python_modules _native)
