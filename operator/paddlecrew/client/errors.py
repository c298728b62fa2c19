"""What the SDK raises."""

from paddlecrew.errors import *  # noqa: F403
