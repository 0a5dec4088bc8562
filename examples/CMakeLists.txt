# A project of its own, which builds against an installed infer_dist.
cmake_minimum_required(VERSION 3.25)
project(infer_dist_examples LANGUAGES CXX)

find_package(infer_dist 0.1 REQUIRED)

foreach(name paged_attention session)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE infer_dist::infer_dist)
endforeach()
