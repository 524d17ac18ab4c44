"""Follows a page of the guide in the working folder, as a reader would.

A block of code starts with a comment that names its file. In a console block, "$ " starts a
command. Each line below it must be in the command's output, in order, but for spaces; "...", an
address and 12345 stand for anything. A command must succeed unless "echo $?" follows it.
"""

import re
import subprocess
import sys
from pathlib import Path

END = "-- status"
UNTIL_LISTED = 'for _ in {1..600}; do cistern ps | grep -q "^ *$! .*MiB" && break; sleep 0.1; done'


def read_steps(page):
    """Writes the page's files, and returns its commands, each with the lines that it prints."""
    steps, names = [], []
    for language, text in re.findall(r"^```(\w*)\n(.*?)^```$", page, re.MULTILINE | re.DOTALL):
        if language == "console":
            steps += [step.splitlines() for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]]
        elif language != "sh":
            names.append(re.fullmatch(r"(?://|!|#) (\w+\.\w+)", text.splitlines()[0])[1])
            Path(names[-1]).write_text(text)
    commands = " ".join(step[0] for step in steps).replace("cmake ", "CMakeLists.txt ")
    assert steps
    assert [name for name in names if name not in commands] == []
    return steps


def pattern_of(lines):
    text = re.escape(" ".join(" ... ".join(lines).split()))
    return re.sub(r"(\\ )?\\\.\\\.\\\.(\\ )?|0x[0-9a-f]+|12345", ".*", text)


def main(page):
    steps = read_steps(page.read_text())
    script = "trap 'kill $(jobs -p) 2>/dev/null' EXIT\n"
    for command, *_ in steps:
        wait = UNTIL_LISTED if command.endswith("&") else ""
        script += f'{command}\n{wait}\nstatus=$?; echo "{END} $status"; (exit $status)\n'
    output = subprocess.run(
        ["bash", "-c", script],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    ).stdout
    results = re.findall(rf"(.*?){END} (\d+)\n", output, re.DOTALL)
    following = [step[0] for step in steps[1:]] + [""]
    for (command, *lines), (printed, status), after in zip(steps, results, following, strict=True):
        print(f"$ {command}\n{printed}", end="")
        assert status == "0" or after == "echo $?", f"it exits with {status}"
        assert re.search(pattern_of(lines), " ".join(printed.split())), f"the guide has {lines}"


main(Path(sys.argv[1]))
