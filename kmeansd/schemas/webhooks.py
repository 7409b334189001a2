"""The webhook of a job spec, and its delivery status."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from kmeansd.schemas.common import RequestModel, ResponseModel


class Webhook(RequestModel):
    url: str = Field(max_length=2000)
    """http or https, at a public address or one that `KMEANSD_WEBHOOK_ALLOW` lists."""


class Delivery(ResponseModel):
    status: Literal["pending", "delivered", "failed"]
    """`failed` after a day of attempts."""
    attempts: int
    error: str | None
    """Why the last attempt failed."""
    next_attempt_at: datetime | None
