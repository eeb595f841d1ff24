"""Decides what is a finding: the gate, the claims that it applies, and coverage so far."""
