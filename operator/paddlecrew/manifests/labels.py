"""How a pod says what it is. It imports nothing, so that quick commands stay quick."""

JOB = "paddlecrew.io/job"
# The operator watches the pods that have this label. It is empty on those of no job.
JOB_UID = "paddlecrew.io/job-uid"
ROLE = "paddlecrew.io/role"
INDEX = "paddlecrew.io/index"
ATTEMPT = "paddlecrew.io/first-attempt"
REVISION = "paddlecrew.io/revision"
# An annotation.
GROUP_NOTE = "paddlecrew.io/group"

MAIN = "main"
