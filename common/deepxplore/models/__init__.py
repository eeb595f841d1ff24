"""Models: raw inputs in; scores, activations and gradients out."""
