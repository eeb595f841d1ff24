"""Every guess, made once. Each gives a value and its source: given, declared or tested."""
