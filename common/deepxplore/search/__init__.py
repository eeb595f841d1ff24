"""The one search loop, the order of its seeds, and the driver that runs it to its end."""
