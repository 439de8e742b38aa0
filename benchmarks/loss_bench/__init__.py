"""The parts of benchmarks/loss_speed.py."""
