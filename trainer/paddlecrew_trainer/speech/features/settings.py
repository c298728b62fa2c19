"""Which features to compute, and the options that say so to `cmvn` and the recipe alike."""

from dataclasses import asdict, dataclass
from typing import Any

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.listing import COUNT, POSITIVE, option

MFCC_FILTERS = 23
UPSTREAM_SPELLINGS = {
    "--spectrum_type": "--specgram-type",
    "--target_dB": "--target-db",
    "--use_dB_normalization": "--use-db-normalization",
}


@dataclass(frozen=True)
class FeatureSettings:
    specgram_type: str
    feat_dim: int
    delta_delta: bool
    window_ms: float
    stride_ms: float
    sample_rate: int
    target_db: float | None
    """None leaves the level as it is."""

    @property
    def window(self) -> int:
        """In samples, rounded down as Kaldi does."""
        return int(self.sample_rate * self.window_ms / 1000)

    @property
    def hop(self) -> int:
        return int(self.sample_rate * self.stride_ms / 1000)

    @property
    def width(self) -> int:
        return self.feat_dim * (3 if self.delta_delta else 1)

    def frames(self, samples: int) -> int:
        return max(0, 1 + (samples - self.window) // self.hop)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class FeatureOptions:
    specgram_type: str = option("fbank", "the kind of features", choices=["linear", "mfcc", "fbank"])
    feat_dim: int | None = option(
        None, "80 for fbank, 13 for mfcc; linear has half the window", type=COUNT, metavar="N"
    )
    delta_delta: bool = option(False, "append first and second differences")
    window_ms: float = option(25.0, "the length of a frame", type=POSITIVE, metavar="MS")
    stride_ms: float = option(10.0, "from one frame to the next", type=POSITIVE, metavar="MS")
    sample_rate: int = option(16000, "audio is resampled to this", type=COUNT, metavar="HZ")
    target_db: float = option(-20.0, "each utterance is brought to this mean power", type=float, metavar="DB")
    use_db_normalization: bool = option(True, "0 leaves each utterance's level as it is")

    def features(self) -> FeatureSettings:
        kind, rate, window, stride = self.specgram_type, self.sample_rate, self.window_ms, self.stride_ms
        _require(1000 <= rate <= 384000, "--sample-rate must be from 1000 to 384000")
        _require(16000 / rate <= window <= 1000, "--window-ms must be from 16 samples to 1000 ms")
        _require(1000 / rate <= stride <= window, "--stride-ms must be from one sample to --window-ms")
        _require(-100 <= self.target_db <= 0, "--target-db must be from -100 to 0")
        if kind == "linear":
            # Upstream's scripts pass --feat_dim here too, and it has no effect.
            dimension = int(rate * window / 1000) // 2 + 1
        else:
            usual, most = (13, MFCC_FILTERS) if kind == "mfcc" else (80, 512)
            dimension = self.feat_dim or usual
            _require(dimension <= most, f"--feat-dim can be {most} at most for {kind}")
        level = self.target_db if self.use_db_normalization else None
        return FeatureSettings(kind, dimension, self.delta_delta, window, stride, rate, level)


def _require(holds: bool, message: str) -> None:
    if not holds:
        raise TrainerError("BadArguments", message)
