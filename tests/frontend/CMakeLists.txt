infer_dist_tests(frontend
  SOURCES
    batch_job_test.cpp
    bounded_queue_test.cpp
    chat_reply_test.cpp
    chat_request_test.cpp
    completion_test.cpp
    crash_log_test.cpp
    defaults_test.cpp
    input_forms_test.cpp
    job_files_test.cpp
    json_text_test.cpp
    lease_test.cpp
    request_constraint_test.cpp
    request_test.cpp
    retry_test.cpp
    sample_file_test.cpp
  LIBRARIES infer_dist_frontend ZLIB::ZLIB)
