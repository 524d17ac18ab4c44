"""Each link between the project's pages leads to a file, and to a heading that it has."""

import re
import sys
from pathlib import Path

root = Path(sys.argv[1])


def prose_of(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


broken = []
for page in [*root.glob("*.md"), *root.glob("docs/**/*.md")]:
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{page.relative_to(root)}: {path}#{anchor}")
assert not broken, "\n".join(broken)
