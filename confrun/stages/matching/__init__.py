"""The work behind `match`: making each cohort, then its tables."""
