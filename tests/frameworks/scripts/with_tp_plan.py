"""Generates from a language model that transformers splits over the ranks, and saves it whole."""
import tempfile

import torch
import torch.distributed as dist
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

import tiny

whole = tiny.language_model()
with tempfile.TemporaryDirectory() as folder:
    whole.save_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder, tp_plan="auto")

prompts = tiny.sentences(32, 64, seed=1)
with torch.no_grad():
    results = {"eval_loss": model(prompts, labels=prompts).loss.item()}
tokens = model.generate(prompts, attention_mask=torch.ones_like(prompts), max_new_tokens=8,
                        do_sample=False)

model.save_pretrained("saved")
if dist.get_rank() == 0:
    torch.testing.assert_close(load_file("saved/model.safetensors"), whole.state_dict(), rtol=0,
                               atol=0)
tiny.report(**results, tokens=tokens[:, prompts.shape[1]:].flatten().tolist())
dist.destroy_process_group()
