"""The trainer and the evaluator."""
