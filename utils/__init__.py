"""The bridge between ComfyUI and the engine, which knows nothing of ComfyUI."""
