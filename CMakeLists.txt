cmake_minimum_required(VERSION 3.21)
project(packrun VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Packs a workflow's tasks onto every node of an HPC job, and resumes it")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

option(PACKRUN_TESTS "Build the tests and benchmarks" OFF)
option(PACKRUN_EXAMPLES "Build the example programs" ON)
option(PACKRUN_WERROR "Treat compiler warnings as errors" OFF)
option(PACKRUN_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

include(cmake/Dependencies.cmake)
include(cmake/Parts.cmake)

# In dependency order. Each part's CMakeLists.txt names the parts that it may use.
foreach(part base workflow schedule state node batch jobs simulate view runner cli)
  add_subdirectory(src/${part})
endforeach()

if(PACKRUN_EXAMPLES)
  add_subdirectory(examples/chunked-std)
endif()
