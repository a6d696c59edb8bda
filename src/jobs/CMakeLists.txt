packrun_part(jobs USES batch state)
