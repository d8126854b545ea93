"""The work behind `extract`: reading people, then publishing their rows."""
