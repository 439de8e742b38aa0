"""Comparisons whose outcomes docs/ reports."""
