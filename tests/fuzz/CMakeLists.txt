option(PACKRUN_FUZZ "Build the libFuzzer target (needs Clang)" OFF)

if(PACKRUN_FUZZ)
  add_executable(fuzz_workflow workflow_parsers.cpp)
  target_compile_options(packrun_workflow PRIVATE -fsanitize=fuzzer-no-link)
  target_link_options(fuzz_workflow PRIVATE -fsanitize=fuzzer)
else()
  # Compiled all the same, so that it keeps up with the code.
  add_library(fuzz_workflow OBJECT workflow_parsers.cpp)
endif()
target_include_directories(fuzz_workflow PRIVATE ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(fuzz_workflow PRIVATE packrun_import)
