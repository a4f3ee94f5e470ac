"""Trains, validates and saves a model with Lightning's Trainer: MACHINES RANKS_ON_EACH."""
import sys

import lightning
from lightning.pytorch.callbacks import ModelCheckpoint

import tiny


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = tiny.network()
        self.losses = []

    def training_step(self, batch):
        loss = tiny.loss(self.network, batch)
        self.losses.append(loss.item())
        return loss

    def validation_step(self, batch):
        self.log("eval_loss", tiny.loss(self.network, batch), sync_dist=True)

    def configure_optimizers(self):
        return tiny.optimizer(self.network)


lightning.seed_everything(0)
model, best = Classifier(), ModelCheckpoint(monitor="eval_loss")
trainer = lightning.Trainer(accelerator="cpu", strategy="ddp", num_nodes=int(sys.argv[1]),
                            devices=int(sys.argv[2]), max_epochs=2, callbacks=[best],
                            enable_progress_bar=False)
trainer.fit(model, tiny.loader(tiny.TRAINING, shuffle=True), tiny.loader(tiny.VALIDATION))

results = {"loss": model.losses, "eval_loss": trainer.callback_metrics["eval_loss"].item()}
if trainer.is_global_zero:
    saved = Classifier.load_from_checkpoint(best.best_model_path)
    results["saved"] = tiny.loss_with(saved.network.state_dict())
tiny.report(**results, final=tiny.loss_with(model.network.state_dict()))
