"""Files that windowq reads and writes for other tools."""
