packrun_part(scheduler USES graph)
