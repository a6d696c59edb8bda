packrun_part(simulate USES state)

if(PACKRUN_TESTS)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/faults/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(packrun_faults STATIC ${sources})
  target_link_libraries(packrun_faults PUBLIC packrun_simulate)

  add_executable(fault_simulator ${PROJECT_SOURCE_DIR}/tests/faults/main.cpp)
  target_link_libraries(fault_simulator PRIVATE packrun_faults)
  set_target_properties(fault_simulator PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endif()
