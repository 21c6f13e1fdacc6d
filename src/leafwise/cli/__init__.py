"""The command line: arguments into one call of a verb, and its result onto the screen."""
