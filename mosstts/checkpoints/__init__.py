"""A model's files: finding, fetching, recognising and reading them. None of a checkpoint's code is ever run."""
