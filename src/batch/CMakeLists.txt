packrun_part(batch USES base LIBRARIES nlohmann_json::nlohmann_json)
