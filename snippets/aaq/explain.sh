kubeguides aaq explain vm/db -n team-a
