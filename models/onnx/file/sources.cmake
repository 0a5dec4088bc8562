# The reader of ONNX files, which needs protobuf and ONNX's schema. Paths are relative to models/.

if(INFER_DIST_ONNX)
  # From version 22 on, protobuf needs Abseil, which only its own package file knows of.
  find_package(Protobuf CONFIG QUIET)
  if(NOT TARGET protobuf::libprotobuf-lite)
    find_package(Protobuf 3.12 QUIET)
  endif()
  # ONNX's Python package has the schema too.
  execute_process(COMMAND python3 -c "import importlib.util as u; print(u.find_spec('onnx').submodule_search_locations[0])"
    OUTPUT_VARIABLE onnx_package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_file(ONNX_SCHEMA onnx.proto PATHS ${onnx_package} PATH_SUFFIXES onnx include/onnx
    DOC "onnx.proto, from ONNX 1.12 or later")
endif()
if(NOT (INFER_DIST_ONNX AND ONNX_SCHEMA AND TARGET protobuf::libprotobuf-lite AND TARGET protobuf::protoc))
  set(absence "protobuf, protoc or onnx.proto was not found (set ONNX_SCHEMA to that file)")
  if(INFER_DIST_ONNX STREQUAL AUTO)
    message(STATUS "Building without the ONNX importer: ${absence}")
  elseif(INFER_DIST_ONNX)
    message(FATAL_ERROR "INFER_DIST_ONNX is on, but ${absence}")
  endif()
  target_sources(infer_dist_models PRIVATE onnx/file/absent.cpp)
  return()
endif()

set(generated ${PROJECT_BINARY_DIR}/generated/protobuf)
set(later_fields ${CMAKE_CURRENT_LIST_DIR}/later_fields.proto)
cmake_path(GET ONNX_SCHEMA PARENT_PATH schema_folder)
file(MAKE_DIRECTORY ${generated})
set(generated_sources ${generated}/onnx.pb.cc ${generated}/later_fields.pb.cc)
add_custom_command(OUTPUT ${generated_sources}
  COMMAND protobuf::protoc --cpp_out=lite:${generated} -I${schema_folder} -I${CMAKE_CURRENT_LIST_DIR}
    ${ONNX_SCHEMA} ${later_fields}
  DEPENDS ${ONNX_SCHEMA} ${later_fields})
add_library(onnx_schema STATIC ${generated_sources})
set_target_properties(onnx_schema PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(onnx_schema PRIVATE -w)
target_include_directories(onnx_schema SYSTEM PUBLIC ${generated})
target_link_libraries(onnx_schema PUBLIC protobuf::libprotobuf-lite)

target_sources(infer_dist_models PRIVATE onnx/file/nodes.cpp onnx/file/read.cpp onnx/file/tensors.cpp)
target_link_libraries(infer_dist_models PRIVATE onnx_schema)
