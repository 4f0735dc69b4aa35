"""The training loop: one cycle of Muon and AdamW, resumed from its checkpoint if there is one."""

import argparse
import math
import time
from pathlib import Path

import numpy as np
import torch

from training.layers import Delay


def arguments(description: str, steps: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("work", type=Path, help="the folder that training.bank filled")
    parser.add_argument("--steps", type=int, default=steps)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    return parser.parse_args()


def optimisers_of(model, rate: float, decay: float) -> list[torch.optim.Optimizer]:
    """Muon takes the time-delay layers, which it trains in far fewer steps, and AdamW the rest."""
    matrices = [each.weights.weight for each in model.modules() if isinstance(each, Delay)]
    rest = [each for each in model.parameters() if all(each is not other for other in matrices)]
    return [
        torch.optim.Muon(matrices, rate, decay, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(rest, rate, (0.9, 0.98), weight_decay=decay, fused=True),
    ]


def fit(model, losses, steps: int, checkpoint: Path, rate: float, decay: float) -> None:
    """`losses(random)` draws a batch and returns its named losses, which are summed."""
    optimisers = optimisers_of(model, rate, decay)
    done = 0
    if checkpoint.exists():
        done, weights, moments = torch.load(checkpoint)
        model.load_state_dict(weights)
        for optimiser, own in zip(optimisers, moments, strict=True):
            optimiser.load_state_dict(own)
    random, recent = np.random.default_rng(done), []
    model.train()
    for step in range(done + 1, steps + 1):
        cooled = 0.5 + 0.5 * math.cos(math.pi * step / steps)
        with torch.autocast("cpu", torch.bfloat16):
            parts = losses(random)
        model.zero_grad()
        sum(parts.values()).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 3)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate * min(step / 100, cooled + 0.002)
            optimiser.step()
        recent.append([part.item() for part in parts.values()])
        if step % 100 == 0 or step == steps:
            moments = [optimiser.state_dict() for optimiser in optimisers]
            torch.save((step, model.state_dict(), moments), f"{checkpoint}.new")
            Path(f"{checkpoint}.new").replace(checkpoint)
            means = dict(zip(parts, np.mean(recent, axis=0).round(3).tolist(), strict=True))
            print(f"step {step}, {time.process_time():.0f} CPU s: {means}", flush=True)
            recent = []
    model.eval()
