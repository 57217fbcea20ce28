"""Runs the command without installing it, in any Python that runs ComfyUI: `python PACK/mosstts/run doctor`."""

import importlib
import importlib.util
import sys
from pathlib import Path

# The package is loaded by its path: adding the pack to `sys.path` would expose its `nodes` and `utils` as well.
spec = importlib.util.spec_from_file_location("mosstts", Path(__file__).absolute().parents[1] / "__init__.py")
assert spec is not None and spec.loader is not None
package = importlib.util.module_from_spec(spec)
sys.modules["mosstts"] = package
spec.loader.exec_module(package)
sys.exit(importlib.import_module("mosstts.cli").main())
