# Prints each prompt in REQUESTS with its completion from RESULTS. It is written in CMake because that is
# the only JSON reader which every machine that can build the program has.
cmake_minimum_required(VERSION 3.25)

# Moves the first line of the variable `text` into the variable `line`. CMake's lists cannot be
# used here, because they would also split at the semicolons in the text.
function(take_line text line)
  string(FIND "${${text}}" "\n" end)
  string(SUBSTRING "${${text}}" 0 ${end} first)
  math(EXPR end "${end} + 1")
  string(SUBSTRING "${${text}}" ${end} -1 rest)
  set(${line} "${first}" PARENT_SCOPE)
  set(${text} "${rest}" PARENT_SCOPE)
endfunction()

file(READ "${REQUESTS}" requests)
file(READ "${RESULTS}" results)
while(results MATCHES "\n")
  take_line(requests request)
  take_line(results result)
  string(JSON id GET "${result}" custom_id)
  string(JSON completion ERROR_VARIABLE failed GET "${result}" response body choices 0 text)
  if(failed)
    string(JSON cause GET "${result}" error message)
    message(SEND_ERROR "The request ${id} failed: ${cause}")
    continue()
  endif()
  string(JSON prompt ERROR_VARIABLE is_bare GET "${request}" body prompt)
  if(is_bare)
    string(JSON prompt GET "${request}" prompt)
  endif()
  string(REPLACE "\n" "\n              " completion "${completion}")
  execute_process(COMMAND "${CMAKE_COMMAND}" -E echo "\n${id}\n  prompt:     ${prompt}\n  completion:${completion}")
endwhile()
