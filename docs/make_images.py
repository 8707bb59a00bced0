"""Draw the pictures of the docs by running their pages' code: python docs/make_images.py [PAGE ...]"""

import re
import sys
from pathlib import Path

from matplotlib import pyplot
from PIL import Image

DOCS = Path(__file__).parent
CODE_AND_PICTURE = re.compile(r"```python\n(.*?)```(?:\s*!\[[^\]]*\]\((.*?)\))?", re.DOTALL)

pyplot.switch_backend("agg")
for page in sys.argv[1:] or ["plots.md", "planner.md", "recipes.md"]:
    names: dict[str, object] = {}
    for code, picture in CODE_AND_PICTURE.findall((DOCS / page).read_text(encoding="utf-8")):
        exec(code, names)
        if picture:
            pyplot.savefig(DOCS / picture, dpi=110)
            pyplot.close()
            # A palette keeps the file small.
            image = Image.open(DOCS / picture).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
            image.save(DOCS / picture, optimize=True)
            print(picture)
