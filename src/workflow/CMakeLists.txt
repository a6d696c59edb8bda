packrun_part(workflow USES protocol LIBRARIES tomlplusplus::tomlplusplus HDF5::HDF5)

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

# The C library has iconv, but conda and some modules put GNU libiconv's header first, which needs its own.
find_library(iconv_LIBRARY iconv HINTS ENV LIBRARY_PATH)
if(iconv_LIBRARY)
  target_link_libraries(packrun_workflow PRIVATE ${iconv_LIBRARY})
endif()
