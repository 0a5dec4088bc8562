# The shared library behind include/infer_dist, and what find_package needs. All that it depends on stays private.

set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
add_library(infer_dist_shared SHARED runtime/session.cpp)
target_link_libraries(infer_dist_shared PRIVATE infer_dist_runtime)
target_link_options(infer_dist_shared PRIVATE LINKER:--version-script=${exports})
target_include_directories(infer_dist_shared INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(infer_dist_shared INTERFACE cxx_std_20)
set_target_properties(infer_dist_shared PROPERTIES
  OUTPUT_NAME infer_dist
  EXPORT_NAME infer_dist
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LINK_DEPENDS ${exports}
  LINK_LIBRARY_OVERRIDE_infer_dist_kernels WHOLE_ARCHIVE  # the engine does not call all that is exported
  INSTALL_RPATH_USE_LINK_PATH ON)

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/infer_dist)
write_basic_package_version_file(infer_dist-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS infer_dist_shared EXPORT infer_dist)
install(EXPORT infer_dist NAMESPACE infer_dist:: DESTINATION ${package_folder} FILE infer_dist-targets.cmake)
install(FILES cmake/infer_dist-config.cmake ${PROJECT_BINARY_DIR}/infer_dist-config-version.cmake
  DESTINATION ${package_folder})
install(DIRECTORY include/ TYPE INCLUDE)
