"""A rank of bench/pytorch.py: a plain script for Trainer, with 4 MiB of gradients.

Rank 0 prints a step's median seconds and the mean loss, as JSON on its last line.
"""
import json
import statistics
import tempfile
import time
from itertools import pairwise
from typing import Any

import torch
import transformers

WARM_UP, STEPS = 2, 5


class Clock(transformers.TrainerCallback):
    def __init__(self) -> None:
        self.ends: list[float] = []

    def on_step_end(self, *arguments: Any, **options: Any) -> None:
        self.ends.append(time.perf_counter())


def main() -> None:
    torch.manual_seed(0)
    config = transformers.LlamaConfig(vocab_size=256, hidden_size=256, intermediate_size=256,
                                      num_hidden_layers=2, num_attention_heads=4)
    model = transformers.LlamaForCausalLM(config)
    sentences = [{"input_ids": words, "labels": words} for words in torch.randint(256, (64, 16))]
    clock = Clock()
    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder, use_cpu=True, max_steps=WARM_UP + STEPS, per_device_train_batch_size=1,
            ddp_find_unused_parameters=False, save_strategy="no", disable_tqdm=True)
        trainer = transformers.Trainer(model, arguments, train_dataset=sentences, callbacks=[clock])
        loss = trainer.train().training_loss
    if trainer.is_world_process_zero():
        steps = [end - start for start, end in pairwise(clock.ends[WARM_UP - 1:])]
        print(json.dumps({"step": statistics.median(steps), "loss": loss}))


if __name__ == "__main__":
    main()
