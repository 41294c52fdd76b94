"""The judge's own code on both sides of a function task."""
