# A part is a library made of src/NAME and its subfolders. The headers that other parts may use are in
# include/packrun/NAME, and its unit tests are in tests/NAME.

add_library(packrun_options INTERFACE)
target_compile_options(packrun_options INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers>
  $<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${PACKRUN_WERROR}>>:-Werror>)
# GCC's false alarms: about std::string's operator+ and std::optional when it optimises, and about
# file-local types in a unity build.
target_compile_options(packrun_options INTERFACE
  $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict -Wno-maybe-uninitialized -Wno-subobject-linkage>)
if(PACKRUN_SANITIZE)
  string(REGEX REPLACE "^([Oo][Nn]|1|TRUE|true|YES|yes)$" "address,undefined" sanitizers "${PACKRUN_SANITIZE}")
  target_compile_options(packrun_options INTERFACE
    $<$<COMPILE_LANGUAGE:CXX>:-fsanitize=${sanitizers} -fno-sanitize-recover=all>)
  target_link_options(packrun_options INTERFACE -fsanitize=${sanitizers})
endif()

# packrun_part(NAME USES part... LIBRARIES target...)
function(packrun_part name)
  cmake_parse_arguments(arg "" "" "USES;LIBRARIES" ${ARGN})
  list(TRANSFORM arg_USES PREPEND packrun_)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(packrun_${name} STATIC ${sources})
  target_include_directories(packrun_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(packrun_${name} PUBLIC packrun_options fmt::fmt Threads::Threads ${arg_USES}
                        PRIVATE ${arg_LIBRARIES})
endfunction()
