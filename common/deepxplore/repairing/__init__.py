"""From a copy that rounds too much to the cheapest one that agrees with its source."""
