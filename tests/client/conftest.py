import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest


class Client:
    """`fruxon triggers …`, pointed at an install. It has no other environment, so it knows no other address."""

    def __init__(self, install, folder):
        self.folder, self.succeeded = folder, set()
        env = {
            "FRUXON_BASE_URL": install.url,
            "FRUXON_WORKSPACE": "default",
            "FRUXON_TOKEN": install.token(),
            "FRUXON_NO_TELEMETRY": "1",
            "FRUXON_NO_UPDATE_CHECK": "1",
            "FRUXON_NO_KEYRING": "1",
            "FRUXON_CONFIG_DIR": str(folder / "settings"),
            "HOME": str(folder),
            "NO_PROXY": "127.0.0.1",
            "COLUMNS": "250",
        }
        command = [sys.executable, "-P", Path(__file__).with_name("launcher.py")]
        self._launcher = subprocess.Popen(
            command, env=env, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.subcommands = set(json.loads(self._launcher.stdout.readline()))

    def close(self):
        self._launcher.kill()
        self._launcher.communicate()

    def json(self, line, **options):
        """What it prints for a program."""
        return json.loads(self._run(f"{line} --output json", **options)[0])

    def shows(self, line, *texts, **options):
        """Checks what it prints for a person, however that is laid out."""
        shown = " ".join("".join(self._run(line, **options)).split())
        assert [text for text in texts if text not in shown] == [], shown

    def _run(self, line, *, file=None, code=0):
        arguments = ["triggers", *shlex.split(line)]
        if file is not None:
            (self.folder / "file.json").write_text(json.dumps(file))
            arguments += ["--file", "file.json"]
        print(json.dumps(arguments), file=self._launcher.stdin, flush=True)
        ended = int(self._launcher.stdout.readline())
        outputs = [(self.folder / name).read_text() for name in ("stdout", "stderr")]
        assert ended == code, "".join([f"{line}\n", *outputs])
        if ended == 0:
            self.succeeded |= {name for name in self.subcommands if f"{line} ".startswith(f"{name} ")}
        return outputs


@pytest.fixture
def fruxon(install, tmp_path):
    client = Client(install, tmp_path)
    yield client
    client.close()
