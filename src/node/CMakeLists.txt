packrun_part(node USES schedule LIBRARIES hwloc::hwloc ${CMAKE_DL_LIBS})

if(PACKRUN_TESTS)
  add_library(stand_in_nvml MODULE ${PROJECT_SOURCE_DIR}/tests/node/stand_in/nvml.cpp)
  set_target_properties(stand_in_nvml PROPERTIES OUTPUT_NAME nvidia-ml SUFFIX .so.1
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/stand-in)
  target_link_libraries(test_node PRIVATE hwloc::hwloc)
  add_dependencies(test_node stand_in_nvml)
  target_include_directories(test_node PRIVATE ${PROJECT_SOURCE_DIR}/src)
endif()
