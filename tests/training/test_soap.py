import torch

from mixmax_sb.training.soap import Soap


def final_error(optimizer_class, steps=300):
    """Fit a matrix through ill-conditioned factors on both sides, in turned axes."""
    torch.manual_seed(0)
    left, right = (
        torch.linalg.qr(torch.randn(n, n))[0] * torch.logspace(0, -1.5, n) for n in (12, 8)
    )
    weights, target = torch.nn.Parameter(torch.zeros(12, 8)), torch.randn(12, 8)
    optimizer = optimizer_class([weights], lr=0.05)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
    for _ in range(steps):
        optimizer.zero_grad()
        (left.T @ (weights - target) @ right).square().sum().backward()
        optimizer.step()
        schedule.step()
    return float((weights.detach() - target).square().mean())


def test_it_solves_what_adam_cannot_in_as_many_steps():
    assert final_error(Soap) < 0.1 * final_error(torch.optim.Adam)
