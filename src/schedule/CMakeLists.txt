packrun_part(schedule USES workflow)
