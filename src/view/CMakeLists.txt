packrun_part(view USES state batch LIBRARIES nlohmann_json::nlohmann_json PkgConfig::httplib)
