packrun_part(protocol USES base)
