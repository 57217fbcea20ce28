"""Waveforms: reading and writing files, measuring, cutting and joining them, and preparing them for a codec."""
