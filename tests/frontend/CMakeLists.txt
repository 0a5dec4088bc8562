infer_dist_tests(frontend LIBRARIES infer_dist_frontend ZLIB::ZLIB)
foreach(folder chat io job protocol server)
  add_subdirectory(${folder})
endforeach()
