"""The same search, spread over Ray workers. Only the driver reads seeds and writes files."""
