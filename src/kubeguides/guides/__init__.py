"""Guide pages as programs: their steps, the runner, and the site's macros."""
