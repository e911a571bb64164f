"""Redraws the pictures in this folder by running the pages that show them."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent

for page in HERE.parent.rglob("*.md"):
    text = page.read_text("utf-8")
    if names := re.findall(r"pictures/(\w+\.png)", text):
        code = "\n".join(re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
        with tempfile.TemporaryDirectory() as folder:
            shutil.copytree(HERE.parents[1] / "examples", Path(folder, "examples"))
            environment = os.environ | {"MPLBACKEND": "Agg"}
            subprocess.run([sys.executable, "-c", code], cwd=folder, env=environment, check=True)
            for name in names:
                shutil.copy(Path(folder, name), HERE)
