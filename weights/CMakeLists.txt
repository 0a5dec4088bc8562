# 1.10.7 is the first release that lets a program turn file locking off.
find_package(HDF5 1.10.7 REQUIRED COMPONENTS C)
# 7.66 is the first release that parses Retry-After.
find_package(CURL 7.66 REQUIRED)
find_package(OpenSSL 1.1 REQUIRED COMPONENTS Crypto)

infer_dist_library(weights
  blocks.cpp
  checkpoint.cpp
  convert.cpp
  documents.cpp
  hdf5_checkpoint.cpp
  hdf5_file.cpp
  http.cpp
  hub.cpp
  hub_cache.cpp
  hub_client.cpp
  hub_hash.cpp
  hub_partials.cpp
  hub_settings.cpp
  identity.cpp
  index.cpp
  json.cpp
  loader.cpp
  model_file.cpp
  open.cpp
  output_folder.cpp
  parallel.cpp
  quantized.cpp
  random_weights.cpp
  safetensors.cpp
  safetensors_checkpoint.cpp
  scales.cpp
  shard_file.cpp
  shard_reader.cpp
  tiles.cpp
  unused_tensors.cpp)
target_link_libraries(infer_dist_weights
  PUBLIC infer_dist_core
  PRIVATE hdf5::hdf5 CURL::libcurl OpenSSL::Crypto PkgConfig::XXHASH nlohmann_json::nlohmann_json)
