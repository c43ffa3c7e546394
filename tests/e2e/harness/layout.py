"""Whether a page fits its window in any font."""

import os
from pathlib import Path

MISFITS = Path(__file__).with_suffix(".js").read_text()
# Small phones, then the narrowest window of each wider layout.
WIDTHS = (320, 360, 761, 961)
# A letter is about half an em wide, so the second doubles the text: more than any font does.
SPACINGS = ("0em", "0.5em")


def misfits(page, name):
    """What sticks out of its box or of the window. WEIR_SCREENSHOTS names a folder for a picture of each try."""
    found = []
    for width in WIDTHS:
        page.setViewportSize(width=width, height=740)
        for spacing in SPACINGS:
            found += [f"{name}, {width} px, letters +{spacing}: {each}" for each in page.evaluate(f"({MISFITS})('{spacing}')")]
            if folder := os.environ.get("WEIR_SCREENSHOTS"):
                page.screenshot(path=f"{folder}/{name}-{width}-{spacing}.png", fullPage=True)
    return found
