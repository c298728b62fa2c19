"""PaddleNLP's Trainer on a tiny ERNIE. It leaves the time of its first step in a folder."""

import os
import sys
import time
from pathlib import Path

import numpy as np
from paddlenlp.trainer import Trainer, TrainerCallback, TrainingArguments
from paddlenlp.transformers import ErnieConfig, ErnieForSequenceClassification


class Marks(TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        if state.global_step == 1:
            Path(sys.argv[1], f"step {time.time()} {os.getpid()}-{args.process_index}").touch()
        # A step on a GPU leaves the cores free.
        time.sleep(0.05)


words = np.random.default_rng(0).integers(1, 32, (640, 12))
rows = [{"input_ids": row, "labels": row[0] % 2} for row in words]
sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
model = ErnieForSequenceClassification(ErnieConfig(vocab_size=32, max_position_embeddings=16, num_labels=2, **sizes))
arguments = TrainingArguments("out", device="cpu", max_steps=10**6, save_strategy="no", report_to="none")
Trainer(model=model, args=arguments, train_dataset=rows, callbacks=[Marks()]).train()
