"""make_models.py LLAMA_CPP FOLDER NAME...: makes models with llama.cpp's own converter."""

import pathlib
import subprocess
import sys
import tempfile

import torch
import transformers

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def smollm2():
    return transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2)


def with_nine_heads():
    """The same function, with a copy of the keys and values for each of the nine query heads.

    llama.cpp gives each server whole groups of heads, and SmolLM2 has only three groups.
    """
    model = smollm2()
    config = model.config
    copies = config.num_attention_heads // config.num_key_value_heads
    for layer in model.model.layers:
        for projection in (layer.self_attn.k_proj, layer.self_attn.v_proj):
            heads = projection.weight.data.unflatten(0, (config.num_key_value_heads, -1))
            projection.weight.data = heads.repeat_interleave(copies, dim=0).flatten(0, 1)
    config.num_key_value_heads = config.num_attention_heads
    return model


def olmo2():
    """Tiny and random, of an architecture that llama.cpp splits only by layers."""
    torch.manual_seed(1)
    return transformers.Olmo2ForCausalLM(transformers.Olmo2Config(
        vocab_size=49152, hidden_size=128, intermediate_size=256, num_hidden_layers=4,
        num_attention_heads=2, bos_token_id=1, eos_token_id=2, pad_token_id=2))


def wide():
    """Random, with tensors as large as a real model's."""
    torch.manual_seed(1)
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(
        vocab_size=49152, hidden_size=4096, intermediate_size=14336, num_hidden_layers=4,
        num_attention_heads=32, num_key_value_heads=8, bos_token_id=1, eos_token_id=2)).half()


def convert(llama_cpp, model, target):
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        model.save_pretrained(folder)
        transformers.AutoTokenizer.from_pretrained(SMOLLM2).save_pretrained(folder)
        converted = pathlib.Path(folder, target.name)
        subprocess.run([sys.executable, llama_cpp / "convert_hf_to_gguf.py", folder, "--outtype",
                        "f16", "--model-name", target.stem, "--outfile", converted], check=True)
        converted.rename(target)


def main():
    llama_cpp, folder = map(pathlib.Path, sys.argv[1:3])
    folder.mkdir(exist_ok=True)
    makers = {"smollm2": smollm2, "smollm2-9-heads": with_nine_heads, "olmo2": olmo2, "wide": wide}
    for name in sys.argv[3:]:
        convert(llama_cpp, makers[name](), folder / f"{name}.gguf")


if __name__ == "__main__":
    main()
