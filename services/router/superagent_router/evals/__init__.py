"""Evals: asking the model what a Thread's admitted Triggers call for."""
