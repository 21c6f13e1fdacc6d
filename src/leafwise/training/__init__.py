"""A recipe's stages into a model."""
