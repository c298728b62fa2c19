"""The cluster's certificates and kubeconfig."""

import base64
import json
import ssl
from pathlib import Path


class Credentials:
    def __init__(self, folder: Path) -> None:
        self.ca = folder / "ca.crt"
        self.server = folder / "server.pem"
        self.admin = folder / "admin.pem"
        self.token_key = folder / "tokens.key"

    def issue(self, server_addresses: list[str], api_url: str, kubeconfig: Path) -> None:
        import trustme  # Slow to import, and the process node only reads the files.

        authority = trustme.CA()
        server = authority.issue_cert("127.0.0.1", "kubernetes.default.svc", *server_addresses)
        admin = authority.issue_cert("admin", common_name="admin", organization_name="system:masters")
        authority.cert_pem.write_to_path(self.ca)
        server.private_key_and_cert_chain_pem.write_to_path(self.server)
        admin.private_key_and_cert_chain_pem.write_to_path(self.admin)
        trustme.CA().private_key_pem.write_to_path(self.token_key)

        ca, certificate, key = (
            base64.b64encode(blob.bytes()).decode()
            for blob in (authority.cert_pem, admin.cert_chain_pems[0], admin.private_key_pem)
        )
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": {"server": api_url, "certificate-authority-data": ca}}],
            "users": [{"name": "admin", "user": {"client-certificate-data": certificate, "client-key-data": key}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin", "namespace": "default"}}],
            "current-context": "test",
        }
        kubeconfig.touch(0o600)
        kubeconfig.write_text(json.dumps(config, indent=2))

    def client_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.ca)
        context.load_cert_chain(self.admin)
        return context

    def server_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.ca)
        context.load_cert_chain(self.server)
        context.verify_mode = ssl.CERT_REQUIRED
        return context
