"""The SDK's front door."""

import os

from .connection import Connection


class Client:
    def __init__(
        self,
        namespace: str | None = None,
        *,
        context: str | None = None,
        kubeconfig: str | os.PathLike[str] | None = None,
    ) -> None:
        self.connection = Connection(namespace, context, kubeconfig)

    @property
    def namespace(self) -> str:
        return self.connection.namespace

    def close(self) -> None:
        self.connection.close()
