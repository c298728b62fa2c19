"""Names that the operator and its clients must agree on. It imports nothing, so that quick commands stay quick."""

DEFAULT_CLAIM = "training-data"
# The operator removes finished pods that have this label.
HELPER_LABEL = "paddlecrew.io/helper"
# Annotations of a job. The first tells the copy of code that `submit` made from a folder of the user's own, such as
# work/my-model, which may be their only one. The second is on a retry: the UID of the job that began the work.
COPY_NOTE = "paddlecrew.io/code-copy"
FIRST_UID_NOTE = "paddlecrew.io/first-uid"
# The upload that the copy was made from, such as code/0123456789ab.
UPLOAD_NOTE = "paddlecrew.io/code-upload"
# The git URL and the commit that the upload was made from.
SOURCE_NOTE = "paddlecrew.io/code-source"


def default_output(name: str, uid: str) -> str:
    return f"runs/{name}-{uid[:8]}"
