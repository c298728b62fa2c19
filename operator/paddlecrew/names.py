"""Names that the operator and its clients must agree on. It imports nothing, so that quick commands stay quick."""

DEFAULT_CLAIM = "training-data"
# The operator removes finished pods that have this label.
HELPER_LABEL = "paddlecrew.io/helper"


def default_output(name: str, uid: str) -> str:
    return f"runs/{name}-{uid[:8]}"
