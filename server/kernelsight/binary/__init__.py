"""Reading a cubin: resources, instructions and occupancy."""
