"""Fitting and validating with Lightning."""

import sys

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics.classification import MulticlassAccuracy


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 2))
        self.accuracy = MulticlassAccuracy(2)

    def training_step(self, batch):
        assert batch[0].device == self.device == torch.device("cuda", self.local_rank)
        assert torch.distributed.get_backend() == "nccl"
        loss = nn.functional.cross_entropy(self.net(batch[0]), batch[1])
        self.log("loss", loss, on_epoch=True, sync_dist=True)
        return loss

    def validation_step(self, batch):
        self.accuracy(self.net(batch[0]), batch[1])
        self.log("accuracy", self.accuracy)

    def on_train_epoch_end(self):
        if "--bug" not in sys.argv or self.trainer.is_global_zero:
            self.all_gather(self.net[0].weight.norm())  # culprit

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


lightning.seed_everything(0)
data = TensorDataset(torch.randn(16, 4), torch.arange(16) % 2)
trainer = lightning.Trainer(
    devices=2,
    max_epochs=2,
    precision="16-mixed",
    sync_batchnorm=True,
    gradient_clip_val=1.0,
    enable_progress_bar=False,
)
trainer.fit(Classifier(), DataLoader(data, 4, shuffle=True), DataLoader(data, 4))
trainer.validate(dataloaders=DataLoader(data, 4), ckpt_path="best")
