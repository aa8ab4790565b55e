"""What the `study_*` experiments are built from."""
