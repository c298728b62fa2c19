"""MANIFEST OUTPUT KIND: the statistics of `paddlecrew-speech cmvn`, from lhotse's extractors and its accumulator.

Lhotse's own compute_global_feature_stats uses one process and loads audio through its cuts. This is quicker: it reads
with soundfile, and has a process with one thread on each core.
"""

import json
import multiprocessing
import os
import sys
import warnings

import numpy as np
import soundfile
import torch
from lhotse.features.base import StatsAccumulator
from lhotse.features.kaldi.layers import Wav2LogFilterBank, Wav2LogSpec, Wav2MFCC

manifest, output, kind = sys.argv[1:]
warnings.simplefilter("ignore")
torch.set_num_threads(1)
torch.set_grad_enabled(False)

if kind == "fbank":
    layer = Wav2LogFilterBank(snip_edges=True, high_freq=0, num_filters=80)
elif kind == "mfcc":
    layer = Wav2MFCC(snip_edges=True, high_freq=0, num_filters=23, num_ceps=13, use_energy=True)
else:
    plain = {"round_to_power_of_two": False, "remove_dc_offset": False, "preemph_coeff": 0.0, "window_type": "hanning"}
    layer = Wav2LogSpec(snip_edges=True, use_energy=False, **plain)
# Lhotse's floor is a tenth of the definition's, so it is given a tenth of the power.
DENSITY = (0.2 / (16000 * np.sum(np.hanning(400) ** 2))) ** 0.5


def features(path: str) -> np.ndarray:
    samples = soundfile.read(path, dtype="float32")[0]
    gain = 0.1 / max(float(np.mean(samples**2)), 1e-20) ** 0.5
    if kind == "linear":
        return layer(torch.from_numpy(samples * np.float32(gain * DENSITY))[None])[0].numpy()
    signal = torch.from_numpy(np.trunc((samples * np.float32(gain * 32768)).clip(-32768, 32767)))[None]
    if kind == "fbank":
        return layer(signal)[0].numpy()
    # With use_energy, the layer writes the energy along the wrong axis.
    frames, energy = layer.wav2win(signal)
    cepstra = layer._forward_strided(frames, None)[0]
    cepstra[:, 0] = energy[0]
    return cepstra.numpy()


def accumulate(paths: list[str]) -> StatsAccumulator:
    statistics = StatsAccumulator({"fbank": 80, "mfcc": 13, "linear": 201}[kind])
    for path in paths:
        statistics.update(features(path))
    return statistics


with open(manifest) as lines:
    paths = [json.loads(line)["audio_filepath"] for line in lines]
cores = min(len(os.sched_getaffinity(0)), len(paths))
with multiprocessing.get_context("fork").Pool(cores) as pool:
    parts = pool.map(accumulate, [paths[core::cores] for core in range(cores)])
count = sum(part.total_frames for part in parts)
mean = sum(part.total_sum for part in parts) / count
variance = sum(part.total_unnorm_var + part.total_frames * (part.norm_means - mean) ** 2 for part in parts) / count
if kind == "linear":
    mean += np.log([5, *[10] * 199, 5])
np.savez(output, mean=mean, std=np.sqrt(variance), frame_num=count)
