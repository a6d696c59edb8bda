packrun_part(base LIBRARIES PkgConfig::xxhash)
