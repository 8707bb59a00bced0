"""Draw the pictures of docs/plots.md by running its code: python docs/make_images.py"""

import re
from pathlib import Path

from matplotlib import pyplot
from PIL import Image

DOCS = Path(__file__).parent
CODE_AND_PICTURE = re.compile(r"```python\n(.*?)```\s*!\[[^\]]*\]\((.*?)\)", re.DOTALL)

pyplot.switch_backend("agg")
names: dict[str, object] = {}
for code, picture in CODE_AND_PICTURE.findall((DOCS / "plots.md").read_text(encoding="utf-8")):
    exec(code, names)
    pyplot.savefig(DOCS / picture, dpi=110)
    pyplot.close()
    # A palette keeps the file small.
    Image.open(DOCS / picture).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(
        DOCS / picture, optimize=True
    )
    print(picture)
