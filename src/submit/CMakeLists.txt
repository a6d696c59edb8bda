packrun_part(submit USES batch resume LIBRARIES nlohmann_json::nlohmann_json)
