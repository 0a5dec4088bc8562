target_sources(frontend_tests PRIVATE
  batch_job_test.cpp
  crash_log_test.cpp
  job_files_test.cpp
  lease_test.cpp
  reproducible_job_test.cpp
  retry_test.cpp
  sample_file_test.cpp)
