# Finds what packrun needs, and names all that is missing in one message.

include(${CMAKE_CURRENT_LIST_DIR}/Pinned.cmake)

set(packrun_missing "")
function(packrun_lacks what fix)
  set(packrun_missing "${packrun_missing}\n   ${what}\n     fix: ${fix}" PARENT_SCOPE)
endfunction()

if((CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 11) OR
   (CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 14))
  packrun_lacks("GCC 11 or Clang 14, or newer (${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION})"
    "load a newer one (see `module avail gcc`), set CC and CXX, and remove the build folder")
endif()

# A conda compiler goes with its environment's libraries, not the system's.
if(DEFINED ENV{CONDA_PREFIX})
  string(FIND "${CMAKE_CXX_COMPILER}" "$ENV{CONDA_PREFIX}/" place)
  if(place EQUAL 0)
    list(APPEND CMAKE_PREFIX_PATH "$ENV{CONDA_PREFIX}")
  endif()
endif()

find_package(Threads REQUIRED)

# Left to itself, CMake takes the first mpiexec on PATH, which may belong to another MPI than this compiler.
if(MPI_C_COMPILER MATCHES "^(.*/)?mpicc([^/]*)$")
  find_program(MPIEXEC_EXECUTABLE mpiexec${CMAKE_MATCH_2} HINTS ${CMAKE_MATCH_1})
endif()
set(MPI_DETERMINE_LIBRARY_VERSION ON)
find_package(MPI QUIET COMPONENTS C)
if(NOT MPI_FOUND)
  packrun_lacks("MPI" "`module load openmpi`, `apt install libopenmpi-dev`, or -DMPI_HOME=PREFIX")
else()  # The C library lacks the C++ bindings that mpi.h would bring in.
  target_compile_definitions(MPI::MPI_C INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
endif()

find_package(HDF5 1.10.2 QUIET COMPONENTS C)
if(NOT HDF5_FOUND)
  packrun_lacks("HDF5 1.10.2 or newer" "`module load hdf5`, `apt install libhdf5-dev`, or -DHDF5_ROOT=PREFIX")
elseif(HDF5_IS_PARALLEL AND MPI_FOUND)
  # Its header includes mpi.h.
  target_link_libraries(HDF5::HDF5 INTERFACE MPI::MPI_C)
endif()

# For a C library with no CMake package. Makes `target` if the header has a line that matches `new_enough`.
function(packrun_find_c_library name target new_enough)
  find_library(${name}_LIBRARY ${name})
  get_filename_component(library_folder "${${name}_LIBRARY}" DIRECTORY)
  find_path(${name}_INCLUDE_DIR ${name}.h HINTS "${library_folder}/../include")
  if(${name}_INCLUDE_DIR AND ${name}_LIBRARY)
    file(STRINGS ${${name}_INCLUDE_DIR}/${name}.h version_line REGEX "${new_enough}")
    if(version_line)
      add_library(${target} UNKNOWN IMPORTED)
      set_target_properties(${target} PROPERTIES
        IMPORTED_LOCATION ${${name}_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
    endif()
  endif()
endfunction()

# Optional, and never downloaded: a copy of our own could clash with the one inside MPI.
if(PACKRUN_HWLOC)
  packrun_find_c_library(hwloc hwloc::hwloc "define HWLOC_API_VERSION 0x000[2-9]")
endif()
set(packrun_hwloc "yes (tasks are bound to cores)")
if(NOT TARGET hwloc::hwloc)
  if(PACKRUN_TESTS)
    packrun_lacks("hwloc, for the tests" "`apt install libhwloc-dev`, or -DPACKRUN_TESTS=OFF")
  endif()
  add_library(hwloc::hwloc INTERFACE IMPORTED)
  target_compile_definitions(hwloc::hwloc INTERFACE PACKRUN_WITHOUT_HWLOC)
  set(packrun_hwloc "none (tasks are not bound to cores)")
endif()

if(PACKRUN_SYSTEM_LIBRARIES)
  find_package(fmt 9 QUIET)
  if(fmt_VERSION VERSION_GREATER_EQUAL 12.2)  # From here on, fmt/core.h has fmt::format only on request.
    target_compile_definitions(fmt::fmt INTERFACE FMT_DEPRECATED_HEAVY_CORE)
  endif()
  find_package(CLI11 2.1 QUIET)
  find_package(tomlplusplus 3.3 QUIET)
  find_package(nlohmann_json 3.10 QUIET)
  # Before 0.8, XXH3 gave other values than state folders hold.
  packrun_find_c_library(xxhash xxHash::xxhash "define XXH_VERSION_MINOR +([89]|[1-9][0-9])")

  find_package(httplib QUIET)
  find_package(PkgConfig QUIET)
  if(NOT TARGET httplib::httplib AND PKG_CONFIG_FOUND)  # Debian describes it only to pkg-config.
    pkg_check_modules(httplib QUIET IMPORTED_TARGET cpp-httplib>=0.11)
    if(httplib_FOUND)
      add_library(httplib::httplib ALIAS PkgConfig::httplib)
    endif()
  endif()
endif()

# Unless the system has `target`, makes it from the pinned archive. The libraries' own CMake files are not
# run, so they add nothing to the installation and ask nothing of the machine.
function(packrun_provide name target debian_package)
  cmake_parse_arguments(arg "" "HEADERS;SOURCE" "DEFINITIONS" ${ARGN})
  if(TARGET ${target})
    return()
  endif()
  string(REPLACE ".tar.gz" "" release ${packrun_${name}_archive})
  set(folder "${PROJECT_BINARY_DIR}/pinned/${release}")
  if(NOT EXISTS "${folder}")
    set(archive "${packrun_saved_archives}/${release}.tar.gz")
    if(EXISTS "${archive}")
      packrun_get_archive(${name} "${archive}" problem)
    elseif(PACKRUN_DOWNLOAD)
      set(archive "${folder}.tar.gz")
      packrun_get_archive(${name} "${archive}" problem)
      if(problem)  # With no network, each further try would only wait as long.
        set(PACKRUN_DOWNLOAD OFF PARENT_SCOPE)
      endif()
    else()
      set(problem "not installed, and not in ${packrun_saved_archives}")
    endif()
    if(problem)
      packrun_lacks("${name} (${problem})"
        "`apt install ${debian_package}`, or run `cmake -P cmake/Pinned.cmake` where there is a network")
      set(packrun_missing "${packrun_missing}" PARENT_SCOPE)
      return()
    endif()
    file(REMOVE_RECURSE "${folder}.part")
    file(ARCHIVE_EXTRACT INPUT "${archive}" DESTINATION "${folder}.part")
    file(GLOB top "${folder}.part/*")
    file(RENAME "${top}" "${folder}")
    file(REMOVE_RECURSE "${folder}.part")
  endif()
  message(STATUS "Using the pinned ${release}")

  add_library(pinned_${name} INTERFACE)
  add_library(${target} ALIAS pinned_${name})
  target_include_directories(pinned_${name} SYSTEM INTERFACE "${folder}/${arg_HEADERS}")
  target_compile_definitions(pinned_${name} INTERFACE ${arg_DEFINITIONS})
  if(arg_SOURCE)
    add_library(pinned_${name}_code STATIC "${folder}/${arg_SOURCE}")
    target_include_directories(pinned_${name}_code PRIVATE "${folder}/${arg_HEADERS}")
    target_link_libraries(pinned_${name} INTERFACE pinned_${name}_code)
  endif()
endfunction()

packrun_provide(fmt fmt::fmt libfmt-dev HEADERS include DEFINITIONS FMT_HEADER_ONLY)
packrun_provide(CLI11 CLI11::CLI11 libcli11-dev HEADERS include)
packrun_provide(tomlplusplus tomlplusplus::tomlplusplus libtomlplusplus-dev HEADERS include)
packrun_provide(nlohmann_json nlohmann_json::nlohmann_json nlohmann-json3-dev HEADERS include)
packrun_provide(xxHash xxHash::xxhash libxxhash-dev SOURCE xxhash.c)
packrun_provide(httplib httplib::httplib libcpp-httplib-dev)

if(PACKRUN_TESTS)
  find_package(Catch2 QUIET)
  if(NOT Catch2_FOUND)
    packrun_lacks("Catch2, for the tests" "`apt install catch2`, or -DPACKRUN_TESTS=OFF")
  endif()
endif()

if(packrun_missing)
  message(FATAL_ERROR " packrun cannot be built without:${packrun_missing}\n"
                      " With no root and no modules, use environment.yml. docs/install.md has every route.")
endif()
string(REGEX MATCH "^[^,\n]+" packrun_mpi "${MPI_C_LIBRARY_VERSION_STRING}")
string(REGEX REPLACE "[ \t]+(Version:[ \t]*)?" " " packrun_mpi "${packrun_mpi}")
if(NOT packrun_mpi OR packrun_mpi STREQUAL "NOTFOUND")
  set(packrun_mpi "the library of ${MPI_C_COMPILER}")
endif()
message(STATUS "Building with ${packrun_mpi} and HDF5 ${HDF5_VERSION}; hwloc: ${packrun_hwloc}")
