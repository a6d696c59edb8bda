packrun_part(batch USES base)
