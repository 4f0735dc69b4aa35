"""Trains the content network: python -m training.content WORK

Every 100 ms it gives two opinions, a quick one and a considered one, each of the five content
classes, of speech activity and of overlapped speech.
"""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from streamdiar.acoustics.content import CONSIDERED_DELAY_TICKS, QUICK_DELAY_TICKS
from streamdiar.acoustics.units import FRAMES_PER_TICK
from training import bank, fitting, layers, scenes

DELAYS = (QUICK_DELAY_TICKS, CONSIDERED_DELAY_TICKS)
CHANNELS, TICKS, WIDTH = 48, 50, 128


class Content(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches = layers.Patches(
            [
                layers.Patch(1, 16, (4, 5), (2, 2)),
                layers.Patch(16, 32, (3, 3), (1, 2)),
                layers.Patch(32, 32, (7, 3), (5, 2)),
            ]
        )
        self.first = layers.Delay(320, WIDTH)
        self.blocks = nn.ModuleList(layers.Delay(WIDTH, WIDTH, 3, n) for n in (1, 3))
        self.dropout = nn.Dropout(0.1)
        self.recurrent = nn.GRU(WIDTH, WIDTH, batch_first=True)
        self.last = layers.Delay(2 * WIDTH, 64, 2, 7)
        self.out = nn.Linear(64, 7 * len(DELAYS))

    def forward(self, banks, memory):
        x = self.first(self.patches(banks, memory), memory)
        for block in self.blocks:
            x = x + block(x, memory)
        with torch.autocast("cpu", enabled=False):
            x = self.dropout(x.float())
            context, state = self.recurrent(x, memory.recall(x, (1, len(x), WIDTH)))
        memory.after.append(state)
        scores = self.out(self.last(torch.cat([x, context], 2), memory))
        return scores.float().view(len(x), -1, len(DELAYS), 7)

    def predict(self, banks, memory):
        scores = self(banks, memory)
        return torch.cat([scores[..., :5].softmax(-1), scores[..., 5:].sigmoid()], -1)


def main():
    arguments = fitting.arguments(__doc__, steps=9_000)
    banks = bank.load(arguments.work, "sounds") | bank.load(arguments.work, "voices")
    banks["voices"] = [
        take
        for index, take in enumerate(banks["voices"])
        if index % 3 == 0 or not take.speaker.startswith("ocean")
    ]
    model, channels = Content(), [scenes.Channel(banks) for _ in range(CHANNELS)]
    kept, past = [], np.zeros((2, CHANNELS, max(DELAYS)), int)

    def losses(random):
        nonlocal kept, past
        rows = [channel.read(TICKS * FRAMES_PER_TICK, random) for channel in channels]
        batch, *labels = map(np.stack, zip(*rows, strict=True))
        labels = np.concatenate([past, np.array(labels)[..., 5::FRAMES_PER_TICK]], axis=2)
        past, memory = labels[..., -max(DELAYS) :], layers.Memory(kept)
        scores = model(torch.from_numpy(batch), memory)
        fresh = int(random.integers(CHANNELS))
        kept = [each.detach().clone() for each in memory.after]
        for each in kept:  # one channel starts again, as a new stream does
            (each if len(each) == CHANNELS else each[0])[fresh] = 0
        delayed = [labels[..., max(DELAYS) - delay :][..., :TICKS] for delay in DELAYS]
        classes, talkers = torch.from_numpy(np.stack(delayed, axis=-1))
        binary = functional.binary_cross_entropy_with_logits
        return {
            "class": functional.cross_entropy(scores[..., :5].flatten(0, 2), classes.flatten()),
            "speech": 2 * binary(scores[..., 5], (talkers > 0).float()),
            "overlap": 4 * binary(scores[..., 6], (talkers > 1).float()),
        }

    fitting.fit(model, losses, arguments.steps, arguments.work / "content.pt", 3e-3, 0.1)
    layers.export(model, "content", quantise=True)


if __name__ == "__main__":
    main()
