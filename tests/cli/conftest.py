import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from streamoom.cli import main


class Shell:
    """Runs commands in a folder of their own, on a file called `input`."""

    def __init__(self, folder):
        self.folder = folder

    def run(self, command, contents):
        data = contents.encode() if isinstance(contents, str) else contents
        (self.folder / "input").write_bytes(data)
        name, *options = command.split(" ")
        return CliRunner().invoke(main, [name, "input", *options], catch_exceptions=False)

    def lines(self, command, contents):
        result = self.run(command if command.startswith("watch") else f"{command} --json", contents)
        assert result.exit_code == 0, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    def report(self, command, contents):
        (report,) = self.lines(command, contents)
        return report

    def error(self, command, contents):
        result = self.run(command, contents)
        assert result.exit_code != 0
        (line,) = result.stderr.splitlines()
        return line


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shell(tmp_path)


@pytest.fixture
def start(shell):
    """Starts the command in a process of its own, with pipes."""
    started = []

    def popen(command, **options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | options
        arguments = [sys.executable, "-m", "streamoom", *command.split()]
        started.append(subprocess.Popen(arguments, bufsize=0, **pipes))
        return started[-1]

    yield popen
    for process in started:
        with process:
            process.kill()
