"""How a pod says what it is."""

from paddlecrew.api.job import GROUP

JOB = f"{GROUP}/job"
JOB_UID = f"{GROUP}/job-uid"
ROLE = f"{GROUP}/role"
INDEX = f"{GROUP}/index"
ATTEMPT = f"{GROUP}/first-attempt"
REVISION = f"{GROUP}/revision"
# An annotation.
GROUP_NOTE = f"{GROUP}/group"
MAIN = "main"
