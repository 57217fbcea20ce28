"""Runs the command without installing it, in any Python that runs ComfyUI: `python PACK/mosstts/run doctor`."""

import importlib
import importlib.util
import sys
from pathlib import Path

spec = importlib.util.spec_from_file_location("mosstts", Path(__file__).absolute().parents[1] / "__init__.py")
assert spec is not None and spec.loader is not None
sys.modules["mosstts"] = package = importlib.util.module_from_spec(spec)
spec.loader.exec_module(package)
sys.exit(importlib.import_module("mosstts.cli").main())
