kubeguides cpu patch Cascadelake-Server-noTSX
