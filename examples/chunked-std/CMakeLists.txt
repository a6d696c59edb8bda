# Builds with packrun, or alone with nothing but a compiler: cmake -S examples/chunked-std -B build
cmake_minimum_required(VERSION 3.21)
project(chunked_std LANGUAGES C CXX)

option(CHUNKED_STD_CUDA "Build the CUDA path if nvcc is found" ON)

add_executable(chunked-std
  src/main.cpp src/merge.cpp src/part.cpp src/paths.cpp src/protocol.cpp src/cpu_portable.cpp)
set_target_properties(chunked-std PROPERTIES
  CXX_STANDARD 20 CXX_STANDARD_REQUIRED ON RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
# Optimised in every build type: unoptimised vector code is a hundred times slower.
target_compile_options(chunked-std PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O2 -ffp-contract=fast -fno-math-errno>)
if(TARGET packrun_options)
  target_link_libraries(chunked-std PRIVATE packrun_options)
endif()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(chunked-std PRIVATE src/cpu_avx2.cpp src/cpu_avx512.cpp)
  set_source_files_properties(src/cpu_avx2.cpp PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
  set_source_files_properties(src/cpu_avx512.cpp PROPERTIES COMPILE_OPTIONS "-mavx512f")
endif()

find_package(HDF5 QUIET COMPONENTS C)
if(HDF5_FOUND)
  target_sources(chunked-std PRIVATE src/hdf5_io.cpp)
  target_link_libraries(chunked-std PRIVATE HDF5::HDF5)
else()
  message(STATUS "chunked-std: no HDF5, so results can be written only as CSV")
  target_sources(chunked-std PRIVATE src/hdf5_absent.cpp)
endif()

if(CHUNKED_STD_CUDA AND NOT CMAKE_CUDA_COMPILER)
  find_program(CHUNKED_STD_NVCC NAMES $ENV{CUDACXX} nvcc PATHS $ENV{CUDA_HOME}/bin /usr/local/cuda/bin)
  if(CHUNKED_STD_NVCC)
    set(CMAKE_CUDA_COMPILER ${CHUNKED_STD_NVCC})
  endif()
endif()
if(CHUNKED_STD_CUDA AND CMAKE_CUDA_COMPILER)
  if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    # Turing to Hopper, which takes CUDA 11.8. The driver compiles the PTX for later chips.
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
  endif()
  enable_language(CUDA)
  target_sources(chunked-std PRIVATE src/cuda_path.cu)
  set_target_properties(chunked-std PROPERTIES CUDA_STANDARD 17 CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}")
  target_compile_definitions(chunked-std PRIVATE CHUNKED_STD_CUDA)
else()
  message(STATUS "chunked-std: building without CUDA")
endif()
