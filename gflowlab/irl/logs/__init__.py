"""Estimation of a finite MDP and demonstrations from a log of labelled states and actions."""
