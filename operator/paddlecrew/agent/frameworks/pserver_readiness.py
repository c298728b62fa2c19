"""Whether a pserver has opened its port, and what to say of one that does not."""

from __future__ import annotations

from paddlecrew.agent.environment.network import is_listening
from paddlecrew.protocol.messages import Diagnosis

from .rank_info import RankInfo

# Less than the operator's patience, after which it would restart the job.
_LISTEN_SECONDS = 540


class PserverReadiness:
    def __init__(self, info: RankInfo, environment: dict[str, str], now: float) -> None:
        self._info, self._started_at = info, now
        # Set where a pserver's command may know nothing of pservers, and train instead. It must not be run again then.
        self._advice = environment.get("PADDLECREW_PSERVER_ADVICE")
        self.opened = False

    @property
    def awaited(self) -> bool:
        return self._info.settings.traits.serves and not self.opened

    def poll(self, now: float) -> Diagnosis | None:
        if self.awaited:
            self.opened = is_listening(self._info.pod.address, self._info.port)
        if self.awaited and self._advice and now - self._started_at > _LISTEN_SECONDS:
            return _no_server(f"has started no server in {_LISTEN_SECONDS // 60} minutes", self._advice)
        return None

    def judge_exit(self, code: int, own: Diagnosis | None) -> Diagnosis | None:
        if self.awaited and self._advice and not own and code < 128:
            return _no_server(f"exited with code {code} and started no server", self._advice)
        if self.awaited and not code:
            hint = "its command must start a server when TRAINING_ROLE is PSERVER, or remove spec.pserver"
            return _no_server("exited without listening on its port", hint)
        return None


def _no_server(what: str, advice: str) -> Diagnosis:
    return Diagnosis("PserverNeverListened", f"{what}; {advice}", retry=False)
