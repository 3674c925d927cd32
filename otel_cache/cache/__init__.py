"""The model of a provider's cache."""
