"""A request as hashes and sizes, and the form in which a span carries it."""
