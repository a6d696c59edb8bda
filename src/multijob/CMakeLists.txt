packrun_part(multijob USES resume)
