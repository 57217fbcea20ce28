"""Waveforms: preparing them for a codec, and reading and writing files."""
