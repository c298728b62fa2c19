"""The files that a job writes: those that a copy has to treat apart, and those that mark an output folder.

Nothing of the agent or the trainer can be imported in the helper pod, so a test holds these patterns to their names.
"""

import re

# A run's signs of life and its drafts. They never rest, and in a copy they would pass for a run that is there.
TRANSIENT = re.compile(
    r"(^|/)(\.paddlecrew/(owners|[a-z]+-\d+/(drafts|previous))|\.staging-\d+-[0-9a-f]{8}(-[0-9a-f]{16})?"
    r"|logs/[a-z]+-\d+/\.(open-[0-9a-f]{8}|log\.cut))\Z"
)
# The start of such a file is of use. Any other file that grows is one that its writer has not finished.
LOG = re.compile(r"(?<![a-z])(worker)?logs?(?![a-z])|\.(txt|out|err|jsonl|csv|tsv)$|tfevents|vdlrecords|\.wandb$")
# The agent may drop the middle of a rank's log at any time.
RANK_LOG = re.compile(r"(^|/)logs/[a-z]+-\d+/log\.(txt|cut)\Z")
# The trainer's checkpoints appear whole, and the oldest gives way. Each is a version by itself.
CHECKPOINT = re.compile(r"(.*/)?checkpoints/step-\d{9}(?=/|\Z)")

RUNS = "runs"
DEFAULT_OUTPUT = re.compile(rf"(^|/){RUNS}/(?P<name>[a-z0-9][-a-z0-9]*)-(?P<uid>[0-9a-f]{{8}})\Z")
JOB_FILE, OWNERS, LOG_NAME, HISTORY = "job.json", ".paddlecrew/owners", "log.txt", "progress.jsonl"
# A job that has run anything has one of these in its logs.
FIRST_LOGS = ("trainer-0", "pserver-0", "prepare-0", "finish-0")
