"""Starting a program whose Pythons put their libraries on Cistern as they import them."""

import os
import shutil
import signal
import sys
import sysconfig
from pathlib import Path
from typing import NoReturn

from cistern import _shared

NATIVE = Path(__file__).resolve().parent / "bin/cistern"


def _python() -> list[str]:
    """This interpreter, with the flags that it was given."""
    if sys.flags.ignore_environment or sys.flags.no_site:
        raise ValueError("Python's flags -E, -I and -S would keep Cistern out")
    flags = sys.orig_argv[1 : -len(sys.argv)]
    if flags and flags[-1].startswith("-"):
        flags[-1] = flags[-1].removesuffix("m")
    return [sys.executable, *(flag for flag in flags if flag != "-")]


def _command(program: str) -> list[str]:
    path = Path(program)
    is_script = path.is_file() and (path.suffix == ".py" or not os.access(path, os.X_OK))
    if is_script or (path / "__main__.py").exists():
        return [*_python(), "--", program]
    folders = [sysconfig.get_path("scripts"), *os.get_exec_path(), os.curdir]
    found = shutil.which(program, path=os.pathsep.join(folders))
    if found is None:
        raise ValueError("there is no such script or command")
    return [found]


def run(
    program: str, is_module: bool, arguments: list[str], options: str | None, flags: list[str]
) -> NoReturn:
    """The native command does the rest, as for any program."""
    command = [*_python(), "-m", program] if is_module else _command(program)
    options = os.environ.get(_shared.INHERITED_OPTIONS, "") if options is None else options
    _shared.check(options)
    startup = str(Path(__file__).resolve().with_name("_startup"))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [startup, os.getenv("PYTHONPATH")]))
    become_native(["run", f"--options={options}", *flags, "--", *command, *arguments])


def become_native(words: list[str]) -> NoReturn:
    # Python ignores these, and a program would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.execv(NATIVE, ["cistern", *words])
