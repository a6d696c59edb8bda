packrun_part(simulate USES state)

if(PACKRUN_TESTS)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/faults/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(packrun_faults STATIC ${sources})
  target_link_libraries(packrun_faults PUBLIC packrun_simulate)

  add_executable(fault_simulator ${PROJECT_SOURCE_DIR}/tests/faults/main.cpp)
  target_link_libraries(fault_simulator PRIVATE packrun_faults)
  add_executable(bench_scheduler ${PROJECT_SOURCE_DIR}/bench/scheduler.cpp)
  target_link_libraries(bench_scheduler PRIVATE packrun_simulate)
  set_target_properties(fault_simulator bench_scheduler
                        PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

  target_link_libraries(test_simulate PRIVATE packrun_faults)
  # The scheduler's tests run it on stand-in nodes.
  target_link_libraries(test_schedule PRIVATE packrun_simulate)
endif()
