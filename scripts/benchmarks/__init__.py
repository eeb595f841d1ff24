"""One module per benchmark. Each has `run(setup)`, which returns the rows of a table."""
