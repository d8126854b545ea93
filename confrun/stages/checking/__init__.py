"""The work behind `check`: a rehearsal of the study, and estimates of its cost."""
