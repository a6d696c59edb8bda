packrun_part(node USES schedule LIBRARIES hwloc::hwloc ${CMAKE_DL_LIBS})
