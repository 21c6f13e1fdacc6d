"""The web page and its API: a request into one call of a model, and its result into JSON."""
