"""The seeded models and data that the scripts share, and how they print their results.

Each model has about a million parameters. They are trained by SGD, since Adam would take the same
steps from gradients that were summed in place of averaged.
"""
import json
import os

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

FEATURES, CLASSES, WORDS = 256, 8, 256


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(FEATURES, 1024), nn.Tanh(), nn.Linear(1024, 768), nn.Tanh(),
                         nn.Linear(768, CLASSES))


def optimizer(model):
    return torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)


def points(count, seed):
    inputs = torch.randn(count, FEATURES, generator=torch.Generator().manual_seed(seed))
    return TensorDataset(inputs, inputs[:, :CLASSES].argmax(dim=1))


TRAINING, VALIDATION = points(128, seed=1), points(64, seed=2)


def loader(data, **options):
    return DataLoader(data, batch_size=8, num_workers=2, **options)


def loss(model, batch):
    inputs, labels = batch
    return nn.functional.cross_entropy(model(inputs), labels)


def loss_with(weights):
    model = network()
    model.load_state_dict(weights)
    return loss(model, TRAINING.tensors).item()


def language_model():
    from transformers import LlamaConfig, LlamaForCausalLM  # slow, and few scripts need it
    torch.manual_seed(0)
    return LlamaForCausalLM(LlamaConfig(
        vocab_size=WORDS, hidden_size=256, intermediate_size=256, num_hidden_layers=2,
        num_attention_heads=4, initializer_range=0.05, eos_token_id=None))


def sentences(count, length, seed):
    """Each counts upwards from a random word."""
    starts = torch.randint(WORDS, (count, 1), generator=torch.Generator().manual_seed(seed))
    return (starts + torch.arange(length)) % WORDS


def report(**results):
    """In one write, since the ranks may share their output."""
    print(f"\nresults of {os.environ['RANK']}: {json.dumps(results)}\n", end="", flush=True)
