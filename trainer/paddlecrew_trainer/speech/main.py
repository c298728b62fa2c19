"""The entry point of `paddlecrew-speech`. Each command imports only what it needs."""

import argparse
import logging
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from paddlecrew_trainer.cli.options import Parser, take_own
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.listing import COUNT, WHOLE
from paddlecrew_trainer.speech.features.settings import UPSTREAM_SPELLINGS, FeatureOptions
from paddlecrew_trainer.speech.manifest.reader import manifest_files
from paddlecrew_trainer.speech.output_files import output_file, refuse_overwriting
from paddlecrew_trainer.speech.vocabulary import FORMS, write_vocabulary

_SPELLINGS = UPSTREAM_SPELLINGS | {
    "--manifest_path": "--manifest",
    "--manifest_paths": "--manifest",
    "--out_tar": "--out-tar",
    "--out_manifest": "--out-manifest",
    "--out_tar_path": "--out-tar",
    "--out_manifest_path": "--out-manifest",
    "--num_shards": "--shards",
    "--output_path": "--output",
    "--vocab_path": "--output",
}
_MANIFEST = "a manifest of JSON lines, or a Kaldi folder"


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit code."""
    log, handler = logging.getLogger("paddlecrew_trainer"), logging.StreamHandler(sys.stderr)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    # As an exception, so that temporary files are removed.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        options = _parser().parse_args(arguments)
        options.run(options)
    except (TrainerError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except ModuleNotFoundError as error:
        print(f"error: {error.name} is not installed; install paddlecrew[speech]", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        log.removeHandler(handler)
        signal.signal(signal.SIGTERM, previous or signal.SIG_DFL)
    return 0


def _parser() -> Parser:
    parser = Parser(prog="paddlecrew-speech", description="Prepare speech data for training.")
    commands = parser.add_subparsers(required=True, title="commands", dest="command")
    path = {"default": None, "type": Path, "required": True, "metavar": "PATH"}

    def command(name: str, summary: str, run: Callable[[argparse.Namespace], None]) -> Parser:
        added = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.aliases = _SPELLINGS
        added.set_defaults(run=run)
        return added

    pack = command("pack", "put the audio into plain tars, with a manifest that can move with them", _pack)
    pack.add("--manifest", _MANIFEST, **path)
    pack.add("--out-tar", "NAME.tar, or a folder for part-00000-of-00001.tar and so on", **path)
    pack.add("--out-manifest", "the manifest to write", **path)
    pack.add("--shards", "spread the audio evenly over this many tars", None, type=COUNT, metavar="N")

    vocab = command("vocab", "list the characters of the transcripts", _vocab)
    vocab.add("--manifest", f"{_MANIFEST}; or several", nargs="+", action="extend", **path)
    vocab.add("--output", "the file to write", **path)
    vocab.add("--form", "2021 has <blank>, <unk>, <space> and <sos/eos>; 2017 only characters", "2021", choices=FORMS)
    vocab.add("--count-threshold", "leave out characters that occur less often", 0, type=WHOLE, metavar="N")
    vocab.add("--unit-type", "what a token is", "char", choices=["char"])

    cmvn = command("cmvn", "compute each feature's mean and variance", _cmvn)
    cmvn.add("--manifest", _MANIFEST, **path)
    cmvn.add("--output", "NAME.npz for mean and std; any other name for JSON", **path)
    cmvn.add_fields(FeatureOptions)
    cmvn.add("--num-samples", "use this many utterances, drawn at random; -1 for all", -1, type=int, metavar="N")
    cmvn.add("--seed", "decides that draw", 0, type=WHOLE)
    cmvn.add("--num-workers", "processes; by default one for each core", None, type=WHOLE, metavar="N")
    return parser


def _pack(options: argparse.Namespace) -> None:
    from paddlecrew_trainer.speech.pack import pack

    pack(options.manifest, options.out_tar, options.out_manifest, options.shards)


def _vocab(options: argparse.Namespace) -> None:
    refuse_overwriting([file for manifest in options.manifest for file in manifest_files(manifest)], [options.output])
    with output_file(options.output) as temp:
        write_vocabulary(options.manifest, temp, options.form, options.count_threshold)


def _cmvn(options: argparse.Namespace) -> None:
    settings = take_own(vars(options), FeatureOptions).features()
    if options.num_samples < 1 and options.num_samples != -1:
        raise TrainerError("BadArguments", "--num-samples must be 1 or more, or -1 for all")
    refuse_overwriting(manifest_files(options.manifest), [options.output])

    from paddlecrew_trainer.speech.features.cmvn import compute_sums, write_statistics

    samples = None if options.num_samples == -1 else options.num_samples
    with output_file(options.output) as temp:
        sums = compute_sums(options.manifest, settings, options.num_workers, samples, options.seed)
        write_statistics(temp, sums, settings)
