"""The answer on a table: what its real rows show, before anything is searched."""
