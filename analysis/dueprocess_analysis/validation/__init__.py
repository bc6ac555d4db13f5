"""Judging the judges: labels, each check's accuracy against them, and rates corrected for its errors."""
