"""Whether a converted copy is sound: its outputs, its layers, the usual suspects, the verdict."""
