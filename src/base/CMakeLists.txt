packrun_part(base LIBRARIES xxHash::xxhash)
