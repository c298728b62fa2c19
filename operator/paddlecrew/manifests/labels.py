"""How a pod says what it is."""

from paddlecrew.api.job import GROUP
from paddlecrew.names import JOB_UID_LABEL

JOB = f"{GROUP}/job"
JOB_UID = JOB_UID_LABEL
ROLE = f"{GROUP}/role"
INDEX = f"{GROUP}/index"
ATTEMPT = f"{GROUP}/first-attempt"
REVISION = f"{GROUP}/revision"
# An annotation.
GROUP_NOTE = f"{GROUP}/group"
MAIN = "main"
