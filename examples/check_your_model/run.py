"""Train a plain LSTM on a true invariant of braids, then test whether it is one."""

from pathlib import Path

import torch

import algebra_dsl as ad

torch.manual_seed(0)
embed, lstm = torch.nn.Embedding(5, 16), torch.nn.LSTM(16, 32, batch_first=True)


def model(words: torch.Tensor) -> torch.Tensor:  # Generator k is k, its inverse -k; 0 pads.
    return 10 * lstm(embed(words + 2))[0][:, -1].mean(1)


optimizer = torch.optim.Adam([*embed.parameters(), *lstm.parameters()], lr=0.01)
for step in range(600):
    words = torch.randint(-2, 3, (128, 1 + step % 12))
    loss = (model(words) - words.sign().sum(1)).square().mean()  # The signed crossing number.
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

theory = ad.load(Path(__file__).with_name("model.alg")).theory("Braids")
print(ad.check(model, theory, tolerance=0.1))
