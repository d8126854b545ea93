"""Column steps, the fold basis, the learners, tuning and the stack."""
