"""The building blocks of every model. Modules hold weights; callers own all state."""
