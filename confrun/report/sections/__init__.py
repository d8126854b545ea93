"""The parts of the page, each a function from findings to tables, figures and notes."""
