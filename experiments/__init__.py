"""A script for each table and figure of the two papers. docs/experiments.md says how to add one."""
