"""Self-signed TLS certificates for localhost."""

import subprocess


def create_self_signed_certificate(directory, name="localhost"):
    """Write `name`.crt and `name`.key to `directory`, and return both paths."""
    certificate, key = directory / f"{name}.crt", directory / f"{name}.key"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
    command += ["-subj", f"/CN={name}", "-addext", "subjectAltName=DNS:localhost"]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    return certificate, key
