# A part is a library made of src/NAME, with its headers in include/packrun/NAME and its unit tests
# in tests/NAME.

add_library(packrun_options INTERFACE)
target_compile_options(packrun_options INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers>
  $<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${PACKRUN_WERROR}>>:-Werror>)
# GCC's false alarms: about std::string's operator+ and std::optional when it optimises, and about
# file-local types in a unity build.
target_compile_options(packrun_options INTERFACE
  $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict -Wno-maybe-uninitialized -Wno-subobject-linkage>)
if(PACKRUN_SANITIZE)
  target_compile_options(packrun_options INTERFACE
    $<$<COMPILE_LANGUAGE:CXX>:-fsanitize=address,undefined -fno-sanitize-recover=all>)
  target_link_options(packrun_options INTERFACE -fsanitize=address,undefined)
endif()

if(PACKRUN_TESTS)
  enable_testing()
  add_library(packrun_test_main STATIC ${PROJECT_SOURCE_DIR}/tests/support/main.cpp)
  target_include_directories(packrun_test_main PUBLIC ${PROJECT_SOURCE_DIR}/tests)
  target_compile_options(packrun_test_main PRIVATE -O0)
  set_target_properties(packrun_test_main PROPERTIES UNITY_BUILD OFF)
  target_link_libraries(packrun_test_main PUBLIC Catch2::Catch2 packrun_options)
endif()

# packrun_part(NAME USES part... LIBRARIES target...)
function(packrun_part name)
  cmake_parse_arguments(arg "" "" "USES;LIBRARIES" ${ARGN})
  list(TRANSFORM arg_USES PREPEND packrun_)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  if(NOT sources)
    set(sources ${PROJECT_BINARY_DIR}/empty.cpp)
    file(CONFIGURE OUTPUT ${sources} CONTENT "")
  endif()
  add_library(packrun_${name} STATIC ${sources})
  target_include_directories(packrun_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(packrun_${name} PUBLIC packrun_options fmt::fmt Threads::Threads ${arg_USES}
                        PRIVATE ${arg_LIBRARIES})

  file(GLOB tests CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${name}/*.cpp)
  if(PACKRUN_TESTS AND tests)
    add_executable(test_${name} ${tests})
    target_link_libraries(test_${name} PRIVATE packrun_${name} packrun_test_main)
    target_compile_definitions(test_${name} PRIVATE PACKRUN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
    set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    target_compile_options(test_${name} PRIVATE -O0)  # Optimising Catch2's macros takes longer than it saves.
    add_test(NAME ${name} COMMAND test_${name})
  endif()
endfunction()
