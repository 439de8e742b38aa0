"""Data, recipes, the training loop and reports behind train.py and predict.py."""
