"""The study file and the participant table, validated."""
