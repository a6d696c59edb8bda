packrun_part(simulate USES state)
