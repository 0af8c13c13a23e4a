import ssl
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from integrations import guard, outbound, pools
from integrations.errors import Unreachable
from integrations.http import send
from tests.integrations.links import http_link
from tests.support.http import Server


def self_signed(host):
    key, name, now = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=t"), datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    certificate = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private + certificate.sign(key, hashes.SHA256()).public_bytes(pem)


def test_the_certificate_is_checked_against_each_name_that_shares_an_address(tmp_path, monkeypatch):
    (pem := tmp_path / "erp.pem").write_bytes(self_signed("erp.test"))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    server = Server()
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.on("GET", "/", {})

    async def loopback(host, port):
        return ["127.0.0.1"]

    async def both():
        await send(http_link(f"https://erp.test:{server.server_port}"), "GET", "")
        await send(http_link(f"https://other.test:{server.server_port}"), "GET", "")

    monkeypatch.setattr(guard, "resolve", loopback)
    monkeypatch.setattr(pools, "_tls", lambda: ssl.create_default_context(cafile=pem))
    with server, pytest.raises(Unreachable, match=r"not valid for 'other\.test'"):
        outbound.wait_for(both())
    assert [request.headers["Host"] for request in server.requests] == [f"erp.test:{server.server_port}"]
