"""Files that people make and read: tables, picks and images."""
