target_sources(frontend_tests PRIVATE
  batch_job_test.cpp
  crash_log_test.cpp
  extension_test.cpp
  job_files_test.cpp
  job_terms_test.cpp
  lease_test.cpp
  reproducible_job_test.cpp
  retry_test.cpp
  sample_file_test.cpp
  stored_results_test.cpp)
