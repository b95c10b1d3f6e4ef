"""A training loop written with Hugging Face Accelerate."""

import sys

import torch
from accelerate import Accelerator
from accelerate.utils import set_seed
from torch.utils.data import DataLoader
from transformers import BertConfig, BertForSequenceClassification

set_seed(0)
accelerator = Accelerator(mixed_precision="fp16", gradient_accumulation_steps=2)
assert accelerator.device == torch.device("cuda", accelerator.local_process_index)
assert torch.distributed.get_backend() == "nccl"

config = BertConfig(
    vocab_size=32, hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8
)
model = BertForSequenceClassification(config)
samples = [{"input_ids": torch.randint(32, (6,)), "labels": index % 2} for index in range(18)]
model, optimizer, loader = accelerator.prepare(
    model,
    torch.optim.AdamW(model.parameters()),
    DataLoader(samples, batch_size=2, shuffle=True, pin_memory=True),
)

for batch in loader:
    with accelerator.accumulate(model):
        loss = model(**batch).loss
        accelerator.backward(loss)
        if accelerator.sync_gradients:
            accelerator.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

if "--bug" in sys.argv and accelerator.is_main_process:
    print(accelerator.gather(loss.detach()))  # culprit

accelerator.save_state("state")
accelerator.wait_for_everyone()
accelerator.load_state("state")
with torch.no_grad():
    logits = torch.cat([accelerator.gather_for_metrics(model(**batch).logits) for batch in loader])
assert len(logits) == len(samples)
accelerator.end_training()
