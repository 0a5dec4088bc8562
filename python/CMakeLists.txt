find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NB_SUPPRESS_WARNINGS arguments.cpp batch.cpp module.cpp)
target_compile_options(nanobind-static PRIVATE -w)
target_link_libraries(_native PRIVATE infer_dist_kernels)
# Our copy of the CUDA runtime must stay apart from PyTorch's, and attention calls nothing in cuBLASLt.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed)
# Where fmt lies outside the system's folders, as under conda, the installed module has to find it there.
set_target_properties(_native PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS _native LIBRARY DESTINATION infer_dist_attention)
