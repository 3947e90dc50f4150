"""Running a function once, to write what it does on a tape."""
