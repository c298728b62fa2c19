"""Finds the pod that an agent's token belongs to."""

import asyncio
import base64
import json
from weakref import WeakValueDictionary

from paddlecrew.protocol.messages import AUDIENCE
from paddlecrew.runtime.host import Caller, NotYetError

from .api_client import REQUEST_ERRORS, Kube
from .watch.cache import Cache


class TokenReviewer:
    def __init__(self, kube: Kube, cache: Cache) -> None:
        self._kube, self._cache = kube, cache
        self._reviews: WeakValueDictionary[str, asyncio.Task[bool]] = WeakValueDictionary()

    async def identify(self, token: str) -> Caller | None:
        # Reading the claim first means that strangers' tokens cost the API server nothing.
        uid = _claimed_pod(token)
        if not uid:
            return None
        entry = self._cache.kinds["pods"].entries.get(uid)
        if not entry or not entry.worker:
            raise NotYetError("the token's pod is not known")
        # A pod's token is reviewed once, and trusted until it rotates or the pod is gone.
        if entry.token != token:
            review = self._reviews[token] = self._reviews.get(token) or asyncio.create_task(self._review(token, uid))
            if not await asyncio.shield(review):
                return None
        return Caller(entry.job_key, entry.worker.name)

    async def _review(self, token: str, uid: str) -> bool:
        review = {"spec": {"token": token, "audiences": [AUDIENCE]}}
        try:
            status = (await self._kube.request("POST", "/apis/authentication.k8s.io/v1/tokenreviews", review))["status"]
        except REQUEST_ERRORS as error:
            raise NotYetError("the API server could not review the token") from error
        pod = status.get("user", {}).get("extra", {}).get("authentication.kubernetes.io/pod-uid")
        valid = bool(status.get("authenticated")) and AUDIENCE in status.get("audiences", []) and pod == [uid]
        if valid and (entry := self._cache.kinds["pods"].entries.get(uid)):
            entry.token = token
        return valid


def _claimed_pod(token: str) -> str | None:
    try:
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return str(claims["kubernetes.io"]["pod"]["uid"])
    except (LookupError, TypeError, ValueError, RecursionError):
        return None
