# 1.10.7 is the first release that lets a program turn file locking off.
find_package(HDF5 1.10.7 REQUIRED COMPONENTS C)
# 7.66 is the first release that parses Retry-After.
find_package(CURL 7.66 REQUIRED)
find_package(OpenSSL 1.1 REQUIRED COMPONENTS Crypto)

infer_dist_find_sources(sources)
infer_dist_library(weights ${sources})
target_link_libraries(infer_dist_weights
  PUBLIC infer_dist_core
  PRIVATE hdf5::hdf5 CURL::libcurl OpenSSL::Crypto PkgConfig::XXHASH nlohmann_json::nlohmann_json)
