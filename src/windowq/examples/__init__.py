"""Built-in problems, named on the command line as example:NAME."""
