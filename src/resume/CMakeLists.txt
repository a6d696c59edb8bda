packrun_part(resume USES scheduler store)
