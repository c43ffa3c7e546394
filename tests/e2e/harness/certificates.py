"""Certificates for a test's servers."""

from harness.tools import run


def certificates(folder, server_name):
    """Fills a folder with NAME.pem and NAME.key. `authority` signed `server` and `client`, and `stranger` is another authority."""

    def certify(name, *options):
        run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", f"{name}.key", "-out", f"{name}.pem",
            "-subj", f"/CN={name}", *options, cwd=folder)

    signed = ["-CA", "authority.pem", "-CAkey", "authority.key", "-addext", "basicConstraints=CA:FALSE"]
    certify("authority")
    certify("stranger")
    certify("server", *signed, "-addext", f"subjectAltName={server_name}")
    certify("client", *signed)
    return folder
