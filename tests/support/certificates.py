import subprocess

from hpo_mongo.storage.server import Tls


def self_signed(folder):
    """A certificate for 127.0.0.1 that is its own authority."""
    key, authority, certificate = (folder / name for name in ("key.pem", "authority.pem", "server.pem"))
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    command += ["-days", "2", "-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost"]
    command += ["-keyout", key, "-out", authority]
    subprocess.run(command, check=True, capture_output=True)
    certificate.write_text(key.read_text() + authority.read_text())
    return Tls(certificate, authority)
