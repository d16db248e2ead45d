"""The PyMC model and its sampling. No other package imports PyMC or PyTensor."""
