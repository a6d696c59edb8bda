packrun_part(base LIBRARIES xxHash::xxhash nlohmann_json::nlohmann_json)
