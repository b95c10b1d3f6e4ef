"""Training, evaluating and resuming with the Transformers Trainer."""

import sys

import torch
import torch.distributed as dist
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainerCallback, TrainingArguments


class CountSteps(TrainerCallback):
    def on_log(self, args, state, control, **kwargs):
        if "--bug" not in sys.argv or state.is_world_process_zero:
            dist.all_reduce(torch.tensor([state.global_step], device=args.device))  # culprit


arguments = TrainingArguments(
    output_dir="run",
    max_steps=4,
    per_device_train_batch_size=2,
    bf16=True,
    gradient_checkpointing=True,
    logging_steps=2,
    save_steps=2,
    report_to="none",
    disable_tqdm=True,
)
assert arguments.device == torch.device("cuda", arguments.local_process_index)
assert dist.get_backend() == "nccl"

config = LlamaConfig(
    vocab_size=32, hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8
)
tokens = torch.randint(32, (18, 6), generator=torch.Generator().manual_seed(0))
samples = [{"input_ids": row, "labels": row} for row in tokens]
trainer = Trainer(
    LlamaForCausalLM(config),
    arguments,
    train_dataset=samples,
    eval_dataset=samples,
    callbacks=[CountSteps],
)
trainer.train()
assert trainer.evaluate()["eval_loss"] > 0
assert trainer.train(resume_from_checkpoint="run/checkpoint-2").global_step == 4
dist.barrier()
reloaded = LlamaForCausalLM.from_pretrained("run/checkpoint-4", device_map={"": arguments.device})
dist.all_reduce(reloaded(tokens.to(reloaded.device)).logits.detach())
dist.destroy_process_group()
