packrun_part(simulate USES resume node LIBRARIES nlohmann_json::nlohmann_json)
