"""The command line: it parses options, calls one task and prints the result."""
