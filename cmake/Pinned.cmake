# The small libraries that the build downloads where the system lacks them.
# `cmake -P cmake/Pinned.cmake` saves them all in downloads/, for a build with no network.

macro(packrun_pin name version url sha256)
  list(APPEND packrun_pinned ${name})
  set(packrun_${name}_archive ${name}-${version}.tar.gz)
  set(packrun_${name}_url ${url})
  set(packrun_${name}_sha256 ${sha256})
endmacro()

packrun_pin(fmt 12.1.0 https://github.com/fmtlib/fmt/archive/12.1.0.tar.gz
  ea7de4299689e12b6dddd392f9896f08fb0777ac7168897a244a6d6085043fea)
packrun_pin(CLI11 2.7.2 https://github.com/CLIUtils/CLI11/archive/v2.7.2.tar.gz
  46eef3101da70852ec7af026e09d485ccee81813331c8c6052d39344443b83da)
packrun_pin(tomlplusplus 3.3.0 https://github.com/marzer/tomlplusplus/archive/refs/tags/v3.3.0.tar.gz
  fc1a5eb410f3c67e90e5ad1264a1386d020067cfb01b633cc8c0441789aa6cf2)
packrun_pin(nlohmann_json 3.12.0 https://github.com/nlohmann/json/archive/v3.12.0.tar.gz
  4b92eb0c06d10683f7447ce9406cb97cd4b453be18d7279320f7b2f025c10187)
packrun_pin(xxHash 0.8.3 https://github.com/Cyan4973/xxHash/archive/v0.8.3.tar.gz
  aae608dfe8213dfd05d909a57718ef82f30722c392344583d3f39050c7f29a80)
packrun_pin(httplib 0.43.2 https://github.com/yhirose/cpp-httplib/archive/refs/tags/v0.43.2.tar.gz
  c2aba52598df7b2169a0510497fdd95c843421040b0997db82fefa22f9d50a5b)

get_filename_component(packrun_saved_archives "${CMAKE_CURRENT_LIST_DIR}/../downloads" ABSOLUTE)

# Sees to it that `archive` is the pinned archive of the library, or says why not in `problem_variable`.
function(packrun_get_archive name archive problem_variable)
  set(${problem_variable} "" PARENT_SCOPE)
  set(file "${archive}")
  set(origin "${archive}")
  if(NOT EXISTS "${archive}")
    set(file "${archive}.part")
    set(origin ${packrun_${name}_url})
    message(STATUS "Downloading ${origin}")
    file(DOWNLOAD ${origin} "${file}" STATUS status INACTIVITY_TIMEOUT 20 TIMEOUT 120 TLS_VERIFY ON)
    list(POP_FRONT status code)
    if(NOT code EQUAL 0)
      file(REMOVE "${file}")
      set(${problem_variable} "cannot download ${origin}: ${status}" PARENT_SCOPE)
      return()
    endif()
  endif()
  file(SHA256 "${file}" sha256)
  if(NOT sha256 STREQUAL "${packrun_${name}_sha256}")
    file(REMOVE "${archive}.part")
    set(${problem_variable} "${origin} has the wrong checksum" PARENT_SCOPE)
  elseif(NOT EXISTS "${archive}")
    file(RENAME "${file}" "${archive}")
  endif()
endfunction()

if(CMAKE_SCRIPT_MODE_FILE STREQUAL CMAKE_CURRENT_LIST_FILE)
  foreach(name ${packrun_pinned})
    packrun_get_archive(${name} "${packrun_saved_archives}/${packrun_${name}_archive}" problem)
    if(problem)
      message(FATAL_ERROR " ${problem}")
    endif()
  endforeach()
  message(STATUS "The archives are in ${packrun_saved_archives}")
endif()
