"""The cases of survey.py, and what measures them."""
