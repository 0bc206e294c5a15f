"""The command and the pytest class: which checks run, and how their outcomes are reported."""
