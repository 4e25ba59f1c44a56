"""PyTorch: `torch.utils.cpp_extension.load_inline`."""
