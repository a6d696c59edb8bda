packrun_part(base LIBRARIES xxHash::xxhash nlohmann_json::nlohmann_json)

# The C library has iconv, but conda and some modules put GNU libiconv's header first, which needs its own.
find_library(iconv_LIBRARY iconv HINTS ENV LIBRARY_PATH)
if(iconv_LIBRARY)
  target_link_libraries(packrun_base PRIVATE ${iconv_LIBRARY})
endif()
