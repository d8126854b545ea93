"""The stages: read, call, hand to the executor, publish."""
