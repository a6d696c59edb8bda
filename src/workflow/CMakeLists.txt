# What the private headers declare is in the inline namespace `loader`, since other parts have a Span, a
# Report and a Record of their own.
packrun_part(workflow USES base LIBRARIES tomlplusplus::tomlplusplus HDF5::HDF5)

file(GLOB template_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/workflows/*.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${template_files})
set(templates "")
foreach(file ${template_files})
  get_filename_component(stem ${file} NAME_WE)
  file(READ ${file} text)
  string(APPEND templates "{\"${stem}\", R\"template(${text})template\"},\n")
endforeach()
configure_file(templates.cpp.in templates.cpp @ONLY)
target_sources(packrun_workflow PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/templates.cpp)

if(PACKRUN_TESTS)
  target_link_libraries(test_workflow PRIVATE HDF5::HDF5)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/fuzz ${PROJECT_BINARY_DIR}/tests/fuzz)
endif()

# The C library has iconv, but conda and some modules put GNU libiconv's header first, which needs its own.
find_library(iconv_LIBRARY iconv HINTS ENV LIBRARY_PATH)
if(iconv_LIBRARY)
  target_link_libraries(packrun_workflow PRIVATE ${iconv_LIBRARY})
endif()
