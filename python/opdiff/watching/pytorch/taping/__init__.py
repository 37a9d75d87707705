"""Writes what a dispatch mode sees as a tape, which the engine judges op by op."""
