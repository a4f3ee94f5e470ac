"""A language model, split over the ranks by tensor parallelism.

    rondo run -t ring:3 -- python generate.py "A ring of computers is"

Each rank keeps a share of every layer's attention heads and of its feed-forward units, as in
Megatron-LM (Shoeybi and others, 2019). Their outputs add up to the layer's, which takes two
allreduces a layer for each token. It fits models of Llama's layout.
"""
import argparse
import time
from typing import Any

import torch
import torch.distributed as dist
import transformers
from torch import nn


def keep_share(linear: nn.Linear, dimension: int) -> None:
    """Of the outputs for dimension 0, and of the inputs for 1."""
    if linear.bias is not None:
        raise SystemExit("this example does not split layers with a bias")
    share = linear.weight.detach().tensor_split(dist.get_world_size(), dimension)[dist.get_rank()]
    linear.weight = nn.Parameter(share.clone(memory_format=torch.contiguous_format))


def add_up_shares(module: nn.Module, inputs: object, output: torch.Tensor) -> None:
    dist.all_reduce(output)


def split(model: Any) -> None:
    heads = model.config.num_key_value_heads
    if heads % dist.get_world_size() != 0:
        raise SystemExit(f"the number of ranks must divide the model's {heads} key-value heads")
    for layer in model.model.layers:
        attention, mlp = layer.self_attn, layer.mlp
        for linear in (attention.q_proj, attention.k_proj, attention.v_proj, mlp.gate_proj,
                       mlp.up_proj):
            keep_share(linear, 0)
        for linear in (attention.o_proj, mlp.down_proj):
            keep_share(linear, 1)
            linear.register_forward_hook(add_up_shares)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prompt")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct",
                        help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--tokens", type=int, default=32)
    options = parser.parse_args()

    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(options.model,
                                                                   dtype=torch.float32)
    dist.init_process_group("gloo")
    split(model)

    prompt = tokenizer(options.prompt, return_tensors="pt")
    dist.barrier()
    start = time.perf_counter()
    # Every rank gets the same bits from an allreduce, and so picks the same tokens.
    tokens = model.generate(**prompt, max_new_tokens=options.tokens, do_sample=False)[0]
    rate = (len(tokens) - prompt.input_ids.shape[1]) / (time.perf_counter() - start)
    if dist.get_rank() == 0:
        print(tokenizer.decode(tokens))
        print(f"{rate:.2f} tokens a second")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
