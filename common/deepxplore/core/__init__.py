"""What every layer shares: arrays, errors, files, hashes and devices."""
