packrun_part(node USES schedule LIBRARIES PkgConfig::hwloc cereal::cereal ${CMAKE_DL_LIBS})
