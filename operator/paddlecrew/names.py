"""Names that the operator and its clients must agree on. It imports nothing, so that quick commands stay quick."""

DEFAULT_CLAIM = "training-data"
# The operator watches the pods that have this label. It is empty on those of no job.
JOB_UID_LABEL = "paddlecrew.io/job-uid"
# The operator removes finished pods that have this label.
HELPER_LABEL = "paddlecrew.io/helper"
