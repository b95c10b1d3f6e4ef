"""Takes over torch.distributed, so that its calls reach the simulator."""
