"""Input past each limit, given to real processes that cannot hold it. How little they read shows how soon they stop."""

import gzip
import hmac
import json
import re
import resource
import select
import socket
import sys
import zipfile
import zlib
from contextlib import suppress
from http.client import HTTPResponse
from pathlib import Path

import pytest

from tests.limits.sitecustomize import MEMORY_CAP
from tests.support.http import Reply

MB, GB = 10**6, 10**9
IN_TRANSIT = 20 * MB
"""What the two ends' socket buffers may hold unread."""
SECRET = "the-webhook-secret"
W = "/v1/tenants/default"
UPLOAD = {"Content-Type": "multipart/form-data; boundary=x"}
ROWS, SERVICE = ("file_rows", "inbox", {"idColumn": "id"}), ("http_json", "service", {})
SOURCES = {
    "huge.csv": ROWS,
    "one-line.csv": ROWS,
    "packed.xlsx": ROWS,
    "rows.jsonl": ROWS,
    "*.pdf": ("folder_files", "inbox", {"settleSeconds": "0"}),
    "/packed": SERVICE,
    "/packed-twice": SERVICE,
    "/endless": SERVICE,
    "/deep": SERVICE,
}

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It caps memory and counts reads as Linux does.")


def test_input_past_each_limit_is_refused_unread(make_install, server):
    install = make_install(env={"PYTHONPATH": str(Path(__file__).parent)})
    set_up(install, server)
    web, worker = install.start("web", "worker")
    for process in web, worker:
        assert resource.prlimit(process.pid, resource.RLIMIT_DATA) == (MEMORY_CAP, MEMORY_CAP)

    api_bodies(install)
    forms(install)
    webhook_bodies(install)
    files(install, worker)
    answers_of_a_source(install, server)
    automation_files(install)

    assert web.alive and worker.alive
    assert "Traceback" not in web.output + worker.output


def api_bodies(install):
    token, triggers = {"Authorization": f"Bearer {install.token()}"}, f"{W}/networks/default/triggers"
    assert_refused(install, triggers, token, 413, "larger than 2 MB", length=2 * 2**20 + 1)
    assert_refused(install, triggers, token, 413, "larger than 2 MB", length=10 * GB)
    assert_refused(install, triggers, token, 411, "not in chunks", length=None)
    uploads = f"{W}/connections/uploads/files"
    assert_refused(install, uploads, token | UPLOAD, 413, "larger than 1 GB", length=10 * GB)
    assert_refused(install, uploads, token | UPLOAD, 411, "not in chunks", length=None)

    for depth in 65, 500_000:
        refusal = install.api("POST", triggers, data=nested(depth))
        assert (refusal.status_code, refusal.json()["detail"]) == (400, "The body is nested more than 64 levels deep.")
    stages = [{"id": f"s{number}", "kind": "TERMINAL"} for number in range(51)]
    refusal = install.api("POST", triggers, {"kind": "SCHEDULE", "workShape": {"stages": stages}})
    assert refusal.status_code == 400
    assert "at most 50" in refusal.json()["errors"]["workShape.stages"][0]


def forms(install):
    page, stranger = "/admin/connections/uploads/", UPLOAD | {"Cookie": "csrftoken=" + "a" * 32}
    for path in "/admin/login/", page:
        assert_refused(install, path, stranger, 413, "at most 2.5 MB", length=GB)
    admin = UPLOAD | {"Cookie": install.sign_in().request.headers["Cookie"]}
    assert_refused(install, page, admin, 413, "larger than 1 GB", length=10 * GB)


def webhook_bodies(install):
    signed = "/hooks/default/shop"
    secret = install.api("GET", f"{W}/triggers/called/webhook").json()["url"].removeprefix(install.url)
    for path in signed, secret:
        assert_refused(install, path, {}, 413, "at most 25 MB", length=25 * 2**20 + 1)
        assert_refused(install, path, {}, 413, "at most 25 MB", length=None, after=25 * 2**20)

    def deliver(body):
        return install.api("POST", signed, data=body, auth=signing)

    def signing(request):
        request.headers["X-Signature"] = hmac.new(SECRET.encode(), request.body, "sha256").hexdigest()
        return request

    for body, why in (nested(65), "64 levels"), (nested(MB), "64 levels"), (crowd(), "1,000,000 objects"):
        refusal = deliver(body)
        assert (refusal.status_code, why in refusal.json()["detail"]) == (400, True)
    assert deliver(json.dumps({"id": "large", "text": "x" * 2 * MB}).encode()).ok
    install.wait_until(lambda: errors_in(install, "orders"))
    assert "1 MB" in errors_in(install, "orders")["large"]


def files(install, worker):
    folder = install.folder / "inbox"
    sparse(folder / "huge.csv", GB + 1)
    sparse(folder / "one-line.csv", GB)
    sparse(folder / "scan.pdf", 2 * GB)
    with zipfile.ZipFile(folder / "packed.xlsx", "w") as workbook:
        workbook.writestr("xl/sharedStrings.xml", packed(501, raw=True))
        # Stored as it is and then declared to be packed, which spares packing it all.
        (member,) = workbook.infolist()
        member.compress_type, member.file_size = zipfile.ZIP_DEFLATED, 501 * MB
    rows = [{"id": "large", "text": "x" * MB}, {"id": "deep", "in": json.loads(nested(64))}, {"id": "fine"}]
    (folder / "rows.jsonl").write_text("\n".join([*map(json.dumps, rows), nested(100_000).decode()]))

    scan(install, "rows.jsonl")  # First, as the worker also reads its own code.
    errors = errors_in(install, slug_of("rows.jsonl"))
    assert errors.pop("fine") is None
    assert "an item can hold 1 MB" in errors.pop("large")
    assert ["nested more than 64 levels" in error for error in errors.values()] == [True, True]

    before = bytes_read_by(worker)
    assert "larger than 1 GB" in scan(install, "huge.csv")
    assert "over 500 MB when unpacked" in scan(install, "packed.xlsx")
    scan(install, "*.pdf")
    assert list(errors_in(install, "pdf").values()) == ["The attachment scan.pdf is larger than 25 MB."]
    assert bytes_read_by(worker) - before < 10 * MB
    assert "Line 1 is over 16,000,000 characters" in scan(install, "one-line.csv")
    assert bytes_read_by(worker) - before < 30 * MB


def answers_of_a_source(install, server):
    sent = []

    def endless():
        yield b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
        while sum(sent) < GB:
            sent.append(MB)
            yield chunk(b" " * MB)

    server.on("GET", "/packed", Reply(body=packed(2000), headers={"Content-Encoding": "gzip"}))
    twice = Reply(body=gzip.compress(packed(2000)), headers={"Content-Encoding": "gzip, gzip"})
    server.on("GET", "/packed-twice", twice)
    server.on("GET", "/endless", Reply(raw=endless()))
    server.on("GET", "/deep", Reply(body=nested(100_000)))

    for path in "/packed", "/packed-twice", "/endless":
        assert "more than 25,000,000 bytes" in scan(install, path)
    assert sum(sent) < 25 * MB + IN_TRANSIT
    assert "nested more than 64 levels" in scan(install, "/deep")


def automation_files(install):
    def doubling(first, each):
        return "\n".join([f"a0: &a0 {first}", *(f"a{n + 1}: &a{n + 1} {each.replace('N', str(n))}" for n in range(40))])

    cases = {
        doubling("[]", "[*aN, *aN]"): "line 19: With its aliases written out",
        doubling("{a: 1}", "{<<: [*aN, *aN]}"): "With its aliases written out",
        doubling("x" * 50_000, "[*aN, *aN]"): "line 9: With its aliases written out",
        "a: " + "[" * 65 + "]" * 65: "nested more than 64 levels",
        f"? {'k' * 100_000}\n: [{'0,' * 6000}]": "over 1,000 characters",
    }
    file = install.folder / "large.yaml"
    for text, why in cases.items():
        file.write_text(text)
        assert why in refusal_of(install, file)
    sparse(file, 2 * GB)
    assert "larger than 10 MB" in refusal_of(install, file)


def set_up(install, server):
    (install.folder / "inbox").mkdir()
    connections = [
        {"id": "inbox", "integrationId": "files", "config": {"folder": "inbox"}},
        {"id": "uploads", "integrationId": "files"},
        {"id": "service", "integrationId": "http", "config": {"baseUrl": server.url}},
        {"id": "shop", "integrationId": "webhook", "secrets": {"webhookSecret": SECRET}},
    ]
    event = {"integrationId": "webhook", "integrationConfigId": "shop", "eventType": "received"}
    automations = [
        {"slug": "called", "kind": "WEBHOOK"},
        {"slug": "orders", "kind": "INTEGRATION_EVENT", "active": True, "workShape": {"stages": []}, **event},
    ]
    for query, (source, connection, parameters) in SOURCES.items():
        door = {"doorId": source, "integrationConfigId": connection, "query": query, "parameters": parameters}
        automations.append({"slug": slug_of(query), "kind": "SCHEDULE", "workShape": {"door": door, "stages": []}})
    (install.folder / "file.json").write_text(json.dumps({"connections": connections, "automations": automations}))
    install.run("apply", "file.json")


def assert_refused(install, path, headers, status, why, *, length, after=0):
    """Sends a body of that length, or an endless one in chunks, for as long as there is no answer."""
    headers = (
        headers | {"Host": "127.0.0.1"} | ({"Content-Length": length} if length else {"Transfer-Encoding": "chunked"})
    )
    head = "".join([f"POST {path} HTTP/1.1\r\n", *(f"{name}: {value}\r\n" for name, value in headers.items()), "\r\n"])
    with socket.create_connection(("127.0.0.1", install.port), timeout=60) as line:
        line.sendall(head.encode())
        # With a length, the answer must come with no body at all.
        unsent, sent = b"", 0
        with suppress(ConnectionError):
            while not length and not select.select([line], [line], [], 60)[0]:
                unsent = unsent or chunk(b" " * 65_536)
                count = line.send(unsent)
                unsent, sent = unsent[count:], sent + count
                assert sent < after + IN_TRANSIT, path
        response = HTTPResponse(line)
        response.begin()
        assert (response.status, why in response.read().decode()) == (status, True), path


def scan(install, query):
    """What its pass says, once it has ended."""
    automation = f"{W}/triggers/{slug_of(query)}"
    install.api("POST", f"{automation}:fire", {}).raise_for_status()
    install.wait_until(lambda: not install.sql("SELECT 1 FROM ledger_pass WHERE ended_at IS NULL"))
    return install.api("GET", f"{automation}/ledger/passes").json()["items"][0]["detail"]


def errors_in(install, slug):
    items = install.api("GET", f"{W}/triggers/{slug}/ledger/items").json()["items"]
    return {item["itemKey"]: item["lastError"] if item["status"] == "DEAD" else None for item in items}


def refusal_of(install, file):
    done = install.run("apply", file, check=False)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    return line


def slug_of(query):
    return re.sub(r"\W+", "-", query).strip("-")


def bytes_read_by(process):
    return int(re.search(r"rchar: (\d+)", Path(f"/proc/{process.pid}/io").read_text())[1])


def sparse(path, size):
    with path.open("wb") as file:
        file.write(b"id,name")
        file.truncate(size)


def nested(depth):
    return b'{"a":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"


def crowd():
    """Under 25 MB as text, and over twenty times that as objects."""
    return b"[" + b"{}," * 8_000_000 + b"{}]"


def packed(megabytes, raw=False):
    """Spaces, a thousand times smaller. Each megabyte is packed by itself, so one can be repeated."""
    packer = zlib.compressobj(wbits=-15)
    one = packer.compress(b" " * MB) + packer.flush(zlib.Z_FULL_FLUSH)
    return one * megabytes + packer.flush() if raw else gzip.compress(b"")[:10] + one * megabytes


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)
