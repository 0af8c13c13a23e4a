import re

from tests.support.install import ROOT

TUTORIAL = ROOT / "docs" / "tutorial.md"


def write_tutorial(folder):
    """Saves each file that the tutorial says to save, and returns the path of the automation file."""
    for name, text in re.findall(r"as\s`([\w.]+)`:\n\n```\w+\n(.*?)```", TUTORIAL.read_text(), re.DOTALL):
        (folder / name).write_text(text)
    return folder / "automation.yaml"
