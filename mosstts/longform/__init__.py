"""The `auto` mode: texts of any length, scripts and dubbing. It knows models only as `Engine`."""
