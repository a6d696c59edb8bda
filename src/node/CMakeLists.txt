packrun_part(node USES protocol LIBRARIES hwloc::hwloc ${CMAKE_DL_LIBS})
