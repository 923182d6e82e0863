"""Typing a command as the reader would."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pexpect

SECONDS = 300
# These exit with 1 when they find a difference or a fault, which is their job.
_FINDS_FAULTS = re.compile(r"hloopt (diff|bisect) |my-pass.*--check")
_INSTRUCTION = r"[a-z]\d+\S*\[[\d,]*\]"


@dataclass
class Shell:
    folder: Path
    path: str
    transcript: str = ""

    @property
    def environment(self):
        return {**os.environ, "PATH": self.path, "TERM": "xterm-256color"}

    def run(self, line):
        words = ["/bin/bash", "-o", "pipefail", "-c", line]
        options = {"cwd": self.folder, "env": self.environment, "timeout": SECONDS}
        return subprocess.run(words, capture_output=True, encoding="utf-8", **options)

    def succeed(self, line):
        """What it printed."""
        if "hloopt tui" in line and "--help" not in line:
            return self._open_and_quit(line)
        done = self.run(line)
        self.transcript += done.stdout + done.stderr
        found_fault = done.returncode == 1 and done.stdout and _FINDS_FAULTS.search(line)
        assert done.returncode == 0 or found_fault, f"{line}\n{done.stdout}{done.stderr}"
        assert not re.search("error:|Traceback", done.stderr), f"{line}\n{done.stderr}"
        return done.stdout

    def _open_and_quit(self, line):
        options = {"cwd": self.folder, "env": self.environment, "timeout": SECONDS}
        words = ["-o", "pipefail", "-c", line]
        with pexpect.spawn("/bin/bash", words, dimensions=(50, 160), **options) as terminal:
            terminal.expect(_INSTRUCTION)
            screen = terminal.before + terminal.after
            terminal.send("q")
            terminal.expect(pexpect.EOF)
        assert terminal.exitstatus == 0, f"{line}\n{terminal.before}"
        return screen.decode(errors="replace")
