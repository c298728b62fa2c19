import argparse
import importlib
import json
import tempfile
from pathlib import Path

GROUPS = (
    "creation",
    "rounds",
    "nodes",
    "local",
    "restarts",
    "throughput",
    "probe",
    "fleet",
    "staging",
    "objects",
    "commands",
    "inside",
    "cmvn",
    "recipes",
    "state",
)


def main() -> int:
    parser = argparse.ArgumentParser(prog="make bench", description="Exits 1 if a target is missed.")
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}; default: all")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--ranks", type=int, default=2, help="trainer ranks in the timed starts; an even number")
    parser.add_argument("--untuned", action="store_true", help="use other inputs than the code was tuned with")
    parser.add_argument("--json", type=Path, default=Path("bench.json"))
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(unknown)}")
    results = []
    for group in options.groups or GROUPS:
        with tempfile.TemporaryDirectory() as folder:
            for result in importlib.import_module(f"benchmarks.{group}").measure(Path(folder), options):
                print(result, flush=True)
                results.append(result)
                options.json.write_text(json.dumps([each.to_json() for each in results], indent=2) + "\n")
    return 0 if all(result.holds for result in results) else 1


raise SystemExit(main())
