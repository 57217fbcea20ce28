"""Finds, downloads and reads a model's files. None of a checkpoint's code is ever run."""
