"""Many trainings: recipes and settings on the same folds, here or on a Dask cluster."""
