packrun_part(graph USES workflow)
