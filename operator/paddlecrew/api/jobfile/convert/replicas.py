"""One role of another operator's job: a number of pods, and their template."""

import re
from typing import Annotated, Any

from pydantic import ConfigDict, Field

from paddlecrew.api.core_v1 import SET_FOR_EACH_RANK
from paddlecrew.api.launchers import PLACING_OPTIONS, LauncherWords, launcher_options, places_pods, runs_launcher
from paddlecrew.api.model import Json, Model

from ..validation import FieldPath, leaves
from .fields import Fields, Source, given

MAIN = "main"
_THEIR_LABELS = r"training\.kubeflow\.org/[-\w]+|paddle-res-(name|type)"
_NO_COMMAND = (
    "is required, since paddlecrew cannot see an image's entrypoint; add it here,"
    " or give it to `paddlecrew convert` or `submit`, as in --set 'command=[python, train.py]'"
)


class _Shape(Model):
    """Checks only the parts of a pod that the conversion looks into."""

    model_config = ConfigDict(extra="allow")


class _Named(_Shape):
    name: str


class _Variable(_Named):
    value: str = ""


class _Resources(_Shape):
    requests: Json = Field(default_factory=dict)
    limits: Json = Field(default_factory=dict)


class _Container(_Named):
    image: str
    command: list[str] | None = None
    args: list[str] | None = None
    env: list[_Variable] | None = None
    ports: list[Json] | None = None
    resources: _Resources | None = None
    volume_mounts: list[_Named] | None = None


class _Claim(_Shape):
    claim_name: str


class _Volume(_Named):
    persistent_volume_claim: _Claim | None = None


class _Pod(_Shape):
    containers: Annotated[list[_Container], Field(min_length=1)]
    init_containers: list[_Container] | None = None
    volumes: list[_Volume] | None = None
    scheduler_name: str = ""
    security_context: Json | None = None


class Replicas:
    """What becomes a field of the TrainingJob is taken out of `pod`, and the rest stays a template."""

    def __init__(self, source: Source, role: Fields, container: str | None = None, port: str | None = None) -> None:
        """`container` trains, by default the first. `port` is where its pods met, which paddlecrew now chooses."""
        self.fields, self._source = role, source
        self.count: int = role.take("replicas", int, 1)
        if self.count < 1:
            role.refuse("must be at least 1", "replicas")
        self._template = template = role.section("template")
        metadata = template.section("metadata")
        self.metadata = given(**{name: metadata.take(name, dict[str, str]) for name in ("labels", "annotations")})
        self.pod: Json = template.require("spec", _Pod)
        self.restart_policy = self.pod.pop("restartPolicy", None)
        names = [each["name"] for each in self.pod["containers"]]
        if container and container not in names:
            template.refuse(f"needs a container named {container}", "spec", "containers")
        self._at = names.index(container) if container else 0
        self._name_main()
        self.main["ports"] = [each for each in self.main.get("ports", []) if not port or each.get("name") != port]
        # An entrypoint that the user has just given stays as it is, so only the words after it may change.
        self.given_command = [] if self.main.get("command") else source.entrypoint or []
        self.main["command"] = self.main.get("command") or list(self.given_command)
        if not self.main["command"]:
            template.refuse(_NO_COMMAND, *self._in_main("command"))
        for at, variable in enumerate(self.main.get("env", [])):
            if variable["name"] in SET_FOR_EACH_RANK:
                why = f"{variable['name']} is set by paddlecrew for each rank; choose another name"
                template.refuse(why, *self._in_main("env", at))

    @property
    def main(self) -> Json:
        main: Json = self.pod["containers"][self._at]
        return main

    @property
    def words(self) -> list[str]:
        return [*self.main["command"], *self.main.get("args", [])]

    def _in_main(self, *below: str | int) -> FieldPath:
        return ("spec", "containers", self._at, *below)

    def note_command(self, message: str) -> None:
        self._template.note(message, *self._in_main("command"))

    def _name_main(self) -> None:
        if any(each["name"] == MAIN and each is not self.main for each in containers_of(self.pod)):
            self._template.refuse(f"rename the container {MAIN}, since the one that trains gets that name", "spec")
        for path, value in list(leaves(self.pod, ())):
            if path[-2:] == ("resourceFieldRef", "containerName") and value == self.main["name"]:
                holder: Any = self.pod
                for part in path[:-1]:
                    holder = holder[part]
                holder["containerName"] = MAIN
        self.main["name"] = MAIN

    def free_launcher(self, framework: str) -> None:
        """Removes the options that would overrule paddlecrew on where the other pods are."""
        if found := launcher_options(framework, self.words):
            written = [each for each in found.options if each.start >= len(self.given_command)]
            self._remove([each for each in written if places_pods(framework, self.words[each.start])])
        elif runs_launcher(framework, self.words):
            options = re.findall(r"(?<!\S)--[-\w]+", " ".join(self.words))
            if named := [each for each in options if each[2:].replace("-", "_") in PLACING_OPTIONS[framework]]:
                self.note_command(
                    f"is a shell line, which stays as it is; unless {', '.join(dict.fromkeys(named))} only pass on"
                    " paddlecrew's variables, remove them from the launcher"
                )

    def drop_launcher(self) -> None:
        """With pservers, paddlecrew starts the script itself."""
        if not runs_launcher("paddle", self.words):
            return
        found, words = launcher_options("paddle", self.words), self.words
        if self.given_command or not found or not _starts_python_script(words, found):
            why = "with pservers, run the script itself; paddlecrew does the launcher's work"
            self._template.refuse(why, *self._in_main("command"))
        self._remove([found.launcher, *found.options])
        if not found.launcher.start:
            self.main["command"].insert(0, "python")

    def _remove(self, spans: list[range]) -> None:
        words, places, split = self.words, {at for span in spans for at in span}, len(self.main["command"])
        if places:
            removed = " ".join(words[at] for at in sorted(places))
            self.note_command(f"loses `{removed}`, since paddlecrew connects and restarts the pods")
            self.main["command"] = [word for at, word in enumerate(words[:split]) if at not in places]
            self.main["args"] = [word for at, word in enumerate(words[split:], split) if at not in places]

    def absorb(self, other: "Replicas") -> None:
        """Takes on the pods of a role that must be like this one."""
        ours, theirs = self._values(), other._values()
        if path := next((path for path in theirs | ours if ours.get(path) != theirs.get(path)), None):
            why = "all trainer pods are alike, so make the two the same, and let the program go by its RANK"
            other._template.refuse(f"differs from that of {self.fields.path[-1]}; {why}", *path)
        self.count += other.count

    def _values(self) -> dict[FieldPath, Any]:
        return dict(leaves({"metadata": self.metadata, "spec": self.pod}, ()))

    def note_differences(self, variables: str) -> None:
        """`variables` is a pattern for those that their controller set, and that paddlecrew does not."""
        own = {each["name"] for each in self.main.get("env", [])}
        gone = {
            rf"({re.escape(self._source.name)}|\$[({{]\w+[)}}])-(master|worker|ps)-\d+": "no pod has that host name",
            _THEIR_LABELS: "no pod has that label",
            rf"\b({variables})\b": "paddlecrew does not set that variable here",
        }
        for path, value in self._values().items():
            for pattern, why in gone.items():
                for name in dict.fromkeys(found[0] for found in re.finditer(pattern, f"{path[-1]} {value}")):
                    if name not in own:
                        # Words may have left a command, so an index there could mislead.
                        self._template.note(f"names {name}, but {why}", *path[: -1 if type(path[-1]) is int else None])
        for at, container in enumerate(self.pod["containers"]):
            if container is not self.main:
                what = "becomes a sidecar: it gets no rank's variables, restarts if it exits, and ends with the ranks"
                self._template.note(what, "spec", "containers", at)
        account = next((name for name in ("serviceAccountName", "serviceAccount") if self.pod.get(name)), None)
        if account and "automountServiceAccountToken" not in self.pod:
            what = "its token is mounted only if the template says automountServiceAccountToken: true"
            self._template.note(what, "spec", account)

    def names_user(self) -> bool:
        return any(path[-1] == "runAsUser" for path, _ in leaves([self.pod.get("securityContext"), self.main], ()))


def _starts_python_script(words: list[str], found: LauncherWords) -> bool:
    """A wrapper before fleetrun, such as env, would be left with no Python to start."""
    is_wrapped = found.launcher.start > 0 and not words[found.launcher.start].startswith("-")
    return not is_wrapped and "".join(words[found.script : found.script + 1]).endswith(".py")


def containers_of(pod: Json) -> list[Json]:
    return [*pod["containers"], *pod.get("initContainers", [])]


def main_of(pod: Json) -> Json:
    main: Json = next(each for each in pod["containers"] if each["name"] == MAIN)
    return main
