"""The poster's CIFAR-10 panels: what each measures, and how it is drawn."""
