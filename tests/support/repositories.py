"""A real bare repository, which a loopback GitHub, GitLab or Bitbucket describes and serves over HTTP."""

import os
import subprocess
from base64 import b64encode
from functools import cache

import pytest

from accounts.access import OPERATOR
from integrations import connections
from tests.support.http import Reply
from tests.support.servers import find_program

TOKEN = "forge-token-5f0c9a"
FILES = {
    ".gitignore": "*.log\n",
    "prices.sh": "total() { echo $(($1 - $2)); }\n",
    "test.sh": '. ./prices.sh\n[ "$(total 2 3)" = 5 ] && echo passed\n',
    "docs/guide.md": "Prices are added up.\n",
}
GIT_USERS = {"github": "x-access-token", "gitlab": "oauth2", "bitbucket": "x-token-auth"}
PULLS = {
    "github": "/repos/acme/shop/pulls",
    "gitlab": "/api/v4/projects/acme%2Fshop/merge_requests",
    "bitbucket": "/repositories/acme/shop/pullrequests",
}
PAGE = "https://forge.test/acme/shop/7"


def credential(user):
    return b64encode(f"{user}:{TOKEN}".encode()).decode()


class Origin:
    """acme/shop, whose default branch is trunk."""

    def __init__(self, folder, server):
        self.program, self.folder, self.server = find_program("git"), folder / "shop.git", server
        self.folder.mkdir()
        self.git("init", "--bare", "--template=", "--initial-branch=trunk")
        self.first = self.commit(FILES)

    def git(self, *arguments, given=b"", **variables):
        variables |= {"GIT_CONFIG_NOSYSTEM": "1", "PATH": os.environ["PATH"]}
        command = [self.program, *arguments]
        ran = subprocess.run(command, cwd=self.folder, env=variables, input=given, capture_output=True, check=False)
        assert ran.returncode == 0 or ran.stdout, ran.stderr
        return ran.stdout.decode("latin-1")

    def commit(self, files, mode="100644"):
        """On trunk. The mode 120000 makes symlinks."""
        script = "commit refs/heads/trunk\ncommitter Test <test@example.com> 1700000000 +0000\ndata 6\nChange\n"
        script += "from refs/heads/trunk^0\n" if self.branches() else ""
        script += "".join(f"M {mode} inline {path}\ndata {len(text)}\n{text}\n" for path, text in files.items())
        self.git("fast-import", "--quiet", given=script.encode())
        return self.branches()["trunk"]

    def branches(self):
        return dict(map(str.split, self.git("for-each-ref", "--format=%(refname:short) %(objectname)").splitlines()))

    def changes(self, branch):
        return self.git("diff", "--name-status", f"{branch}^", branch).split()

    def host(self, service="github", clone_url=None, user=None):
        self.service, self.user = service, user or GIT_USERS[service]
        url = clone_url or f"{self.server.url}/shop.git"
        with_user = url.replace("//", "//someone@")
        described, opened = {
            "github": (
                {"full_name": "acme/shop", "default_branch": "trunk", "clone_url": url},
                {"number": 7, "html_url": PAGE},
            ),
            "gitlab": ({"default_branch": "trunk", "http_url_to_repo": url}, {"id": 901, "iid": 7, "web_url": PAGE}),
            "bitbucket": (
                {
                    "full_name": "acme/shop",
                    "mainbranch": {"name": "trunk"},
                    "links": {"clone": [{"name": "ssh", "href": "git@x:y"}, {"name": "https", "href": with_user}]},
                },
                {"id": 7, "links": {"html": {"href": PAGE}}},
            ),
        }[service]
        self.server.on("GET", PULLS[service].rpartition("/")[0], described)
        self.server.on("POST", PULLS[service], Reply(opened, 201))
        for method, path in ("GET", "info/refs"), ("POST", "git-upload-pack"), ("POST", "git-receive-pack"):
            self.server.on(method, f"/shop.git/{path}", self.serve)

    def connect(self, application, service="github", user=None, **config):
        """As the connection `code`."""
        self.host(service, user=user)
        config |= {"baseUrl": self.server.url, "project" if service == "gitlab" else "repository": "acme/shop"}
        spec = {"id": "code", "integrationId": service, "config": config, "secrets": {"token": TOKEN}}
        return connections.create(application, spec, actor=OPERATOR)

    @property
    def pull_requests(self):
        return [request.json for request in self.server.requests if request.path == PULLS[self.service]]

    def serve(self, request):
        if request.headers["Authorization"] != f"Basic {credential(self.user)}":
            return Reply(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        answer = self.git(
            "http-backend",
            given=request.body,
            GIT_PROJECT_ROOT=str(self.folder.parent),
            GIT_HTTP_EXPORT_ALL="1",
            GIT_PROTOCOL=request.headers.get("Git-Protocol", ""),
            REMOTE_USER=self.user,
            REQUEST_METHOD=request.method,
            PATH_INFO=request.path,
            QUERY_STRING="&".join(map("=".join, request.query.items())),
            CONTENT_TYPE=request.headers.get("Content-Type", ""),
            HTTP_CONTENT_ENCODING=request.headers.get("Content-Encoding", ""),
        )
        head, _, body = answer.partition("\r\n\r\n")
        return Reply(body=body.encode("latin-1"), headers=dict(line.split(": ", 1) for line in head.splitlines()))


@pytest.fixture
def origin(tmp_path, server, settings):
    """It also gives the test a data folder of its own."""
    settings.STAGEWRIGHT_HOME = tmp_path / "data"
    settings.STAGEWRIGHT_HOME.mkdir()
    return Origin(tmp_path, server)


@cache
def _why_no_sandbox(program):
    tried = [program, "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    return subprocess.run(tried, capture_output=True, text=True, check=False).stderr


@pytest.fixture
def bubblewrap():
    """Skips the test where bubblewrap is missing or may not run. Under CI that is a failure."""
    if problem := _why_no_sandbox(find_program("bwrap")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"bubblewrap cannot run here: {problem}")
