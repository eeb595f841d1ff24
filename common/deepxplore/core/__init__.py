"""What every layer shares: arrays, errors, the space of valid inputs, seeds and devices."""
