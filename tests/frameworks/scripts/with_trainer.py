"""Trains, evaluates and saves a language model with Hugging Face's Trainer."""
from transformers import AutoModelForCausalLM, Trainer, TrainingArguments

import tiny


def dataset(count, seed):
    return [{"input_ids": words, "labels": words} for words in tiny.sentences(count, 16, seed)]


def loss_of(model):
    words = tiny.sentences(8, 16, seed=1)
    return model(words, labels=words).loss.item()


arguments = TrainingArguments(
    "output", use_cpu=True, optim="sgd", learning_rate=0.2, num_train_epochs=2,
    per_device_train_batch_size=2, gradient_accumulation_steps=2, dataloader_num_workers=2,
    logging_steps=1, eval_strategy="epoch", save_strategy="epoch", disable_tqdm=True)
trainer = Trainer(tiny.language_model(), arguments, train_dataset=dataset(64, seed=1),
                  eval_dataset=dataset(30, seed=2))
trainer.train()
trainer.save_model("trained")

results = {name: [entry[name] for entry in trainer.state.log_history if name in entry]
           for name in ("loss", "grad_norm", "eval_loss")}
if trainer.is_world_process_zero():
    results["saved"] = loss_of(AutoModelForCausalLM.from_pretrained("trained"))
tiny.report(**results, final=loss_of(trainer.model))
