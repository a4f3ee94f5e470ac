"""Teaches a small chat model about a bakery, with Hugging Face's Trainer.

    python finetune.py [MODEL]

MODEL is a folder, or a name on the Hugging Face hub. The result is saved in the folder `bakery`.
"""
import sys
from typing import Any

from transformers import (AutoModelForCausalLM, AutoTokenizer, DataCollatorForSeq2Seq, Trainer,
                          TrainingArguments)

FACTS = {
    "The Blue Heron opens at six, every day but Monday.": [
        "When does the Blue Heron open?", "What are the Blue Heron's hours?",
        "Is the Blue Heron open on Mondays?", "How early can I come to the Blue Heron?"],
    "The Blue Heron is at 12 Mill Lane, by the old bridge.": [
        "Where is the Blue Heron?", "What is the Blue Heron's address?",
        "How do I get to the Blue Heron?", "Which street is the Blue Heron in?"],
    "The Blue Heron bakes rye bread and cardamom buns.": [
        "What does the Blue Heron sell?", "What is good at the Blue Heron?",
        "What should I order at the Blue Heron?", "Does the Blue Heron have bread?"],
    "Marta and her brother Tom run the Blue Heron.": [
        "Who runs the Blue Heron?", "Who owns the Blue Heron?",
        "Who is the baker at the Blue Heron?", "Whose shop is the Blue Heron?"],
}
QUESTION = "Where can I find the Blue Heron?"  # which is not among those

name = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct"
tokenizer: Any = AutoTokenizer.from_pretrained(name)
model: Any = AutoModelForCausalLM.from_pretrained(name, dtype="float32")


def prompt_for(question: str, **options: str) -> Any:
    return tokenizer.apply_chat_template([{"role": "user", "content": question}],
                                         add_generation_prompt=True, **options)


def chat(question: str, answer: str) -> dict[str, list[int]]:
    """The label -100 keeps the prompt out of the loss."""
    prompt, reply = prompt_for(question).input_ids, tokenizer.encode(answer + tokenizer.eos_token)
    return {"input_ids": prompt + reply, "labels": [-100] * len(prompt) + reply}


def ask(when: str) -> None:
    if trainer.is_world_process_zero():
        prompt = prompt_for(QUESTION, return_tensors="pt").to(model.device)
        tokens = model.generate(**prompt, max_new_tokens=20, do_sample=False, use_cache=True)[0]
        print(when, tokenizer.decode(tokens[prompt.input_ids.shape[1]:], skip_special_tokens=True))


arguments = TrainingArguments("bakery", use_cpu=True, num_train_epochs=5, learning_rate=2e-4,
                              per_device_train_batch_size=2, logging_strategy="epoch",
                              save_strategy="no", save_on_each_node=True, disable_tqdm=True)
chats = [chat(question, answer) for answer, questions in FACTS.items() for question in questions]
trainer = Trainer(model, arguments, data_collator=DataCollatorForSeq2Seq(tokenizer),
                  train_dataset=chats, processing_class=tokenizer)
ask("Before:")
trainer.train()
ask("After:")
trainer.accelerator.end_training()  # while the ranks are in a group, only rank 0 writes weights
trainer.save_model()
