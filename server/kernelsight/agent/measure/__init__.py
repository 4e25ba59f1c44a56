"""Times cubins on the GPU, through the driver alone. It runs in Kernelsight's own interpreter, and needs NumPy."""
